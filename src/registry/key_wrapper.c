/*
 * key_wrapper.c
 *	  Spelling an index's first key so that no schema tool takes it for the
 *	  user's.
 *
 * Both forms must come back from a dump as they were, and fold to exactly the
 * key, with its domain, type modifier and collation.  The shorter does so only
 * for a column: the parser takes a field's collation before it has derived any
 * for an expression.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/heap.h"
#include "catalog/pg_index.h"
#include "catalog/pg_type.h"
#include "commands/tablecmds.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"
#include "utils/snapmgr.h"

#include "base/compat.h"
#include "registry/key_wrapper.h"

static Node *
wrap_column(Oid leaf, const char *name)
{
	AttrNumber column = get_attnum(leaf, name);
	RowExpr *row = makeNode(RowExpr);
	FieldSelect *field = makeNode(FieldSelect);

	field->arg = (Expr *) row;
	field->fieldnum = 1;
	get_atttypetypmodcoll(leaf, column, &field->resulttype,
						  &field->resulttypmod, &field->resultcollid);

	row->args =
		list_make1(makeVar(1, column, field->resulttype, field->resulttypmod,
						   field->resultcollid, 0));
	row->row_typeid = RECORDOID;
	row->row_format = COERCE_EXPLICIT_CALL;
	row->colnames = list_make1(makeString("f1"));
	row->location = -1;
	return (Node *) field;
}

static Node *
wrap_expression(Node *key)
{
	CaseExpr *choice = makeNode(CaseExpr);
	CaseWhen *always = makeNode(CaseWhen);

	always->expr = (Expr *) makeBoolConst(true, false);
	always->result = (Expr *) key;
	always->location = -1;

	choice->casetype = exprType(key);
	choice->casecollid = exprCollation(key);
	choice->args = list_make1(always);
	choice->defresult = copyObject(always->result);
	choice->location = -1;
	return (Node *) choice;
}

/* What is inside, or NULL if this is no wrapper. */
static Node *
unwrap(Node *key)
{
	if (IsA(key, FieldSelect))
	{
		RowExpr *row = (RowExpr *) ((FieldSelect *) key)->arg;

		if (IsA(row, RowExpr) && list_length(row->args) == 1 &&
			IsA(linitial(row->args), Var))
			return linitial(row->args);
	}
	else if (IsA(key, CaseExpr))
	{
		CaseWhen *first = linitial(((CaseExpr *) key)->args);
		Const *condition = (Const *) first->expr;

		if (IsA(condition, Const) && !condition->constisnull &&
			DatumGetBool(condition->constvalue))
			return (Node *) first->result;
	}
	return NULL;
}

/* The index's first key if it is wrapped, with nothing folded; or NULL. */
static Node *
read_wrapped_key(Oid index)
{
	HeapTuple tuple = SearchSysCache1(INDEXRELID, ObjectIdGetDatum(index));
	List *expressions = NIL;

	if (!HeapTupleIsValid(tuple))
		return NULL;
	if (((Form_pg_index) GETSTRUCT(tuple))->indkey.values[0] == 0)
	{
		bool is_null;
		Datum stored = SysCacheGetAttr(INDEXRELID, tuple,
									   Anum_pg_index_indexprs, &is_null);

		expressions = stringToNode(TextDatumGetCString(stored));
	}
	ReleaseSysCache(tuple);
	return expressions != NIL ? unwrap(linitial(expressions)) : NULL;
}

void
qb_key_wrapper_apply(Oid leaf, IndexStmt *statement)
{
	IndexElem *key = linitial(statement->indexParams);

	if (key->expr != NULL)
	{
		key->expr = wrap_expression(key->expr);
		return;
	}
	key->expr = wrap_column(leaf, key->name);
	key->indexcolname = key->name;
	key->name = NULL;
}

void
qb_key_wrapper_set_sampled(Oid index, bool sampled)
{
	Node *key = read_wrapped_key(index);
	AlterTableCmd *command = makeNode(AlterTableCmd);

	if (key == NULL || !IsA(key, Var))
		return;

	command->subtype = AT_SetStatistics;
	command->num = 1;
	command->def = (Node *) makeInteger(sampled ? -1 : 0);
	PushActiveSnapshot(GetTransactionSnapshot());
	AlterTableInternal(index, list_make1(command), false);
	RemoveStatistics(index, 1);
	PopActiveSnapshot();
	CommandCounterIncrement();
}

bool
qb_key_wrapper_is_on(Oid index)
{
	return read_wrapped_key(index) != NULL;
}

AttrNumber
qb_key_wrapper_column(Relation index, int position)
{
	Node *key =
		position == 0 ? read_wrapped_key(RelationGetRelid(index)) : NULL;

	if (key != NULL && IsA(key, Var))
		return ((Var *) key)->varattno;
	return index->rd_index->indkey.values[position];
}

char *
qb_key_wrapper_strip(Oid index, char *definition)
{
	Node *key = read_wrapped_key(index);
	Oid leaf;
	const char *wrapped;
	const char *plain;
	const char *start;

	if (key == NULL)
		return definition;

	wrapped = TextDatumGetCString(
		DirectFunctionCall3(pg_get_indexdef_ext, ObjectIdGetDatum(index),
							Int32GetDatum(1), BoolGetDatum(false)));
	start = strstr(definition, wrapped);
	if (start == NULL)
		elog(ERROR, "index %u has no first key in its definition", index);

	leaf = IndexGetRelation(index, false);
	plain = deparse_expression(
		key, deparse_context_for(get_rel_name(leaf), leaf), false, false);
	return psprintf(IsA(key, Var) ? "%.*s%s%s" : "%.*s(%s)%s",
					(int) (start - definition), definition, plain,
					start + strlen(wrapped));
}

void
qb_key_wrapper_unwrap(RelOptInfo *rel)
{
	foreach_node(IndexOptInfo, index, rel->indexlist)
	{
		const Var *key;

		if (index->indexprs == NIL || index->indexkeys[0] != 0 ||
			index->unique)
			continue;

		/* The relcache has folded it, and indextlist shows the column. */
		key = linitial(index->indexprs);
		if (IsA(key, Var) && key->varattno > 0)
		{
			index->indexkeys[0] = key->varattno;
			index->indexprs = list_delete_first(index->indexprs);
		}
	}
}
