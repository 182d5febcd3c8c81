/*
 * fit_index.c
 *	  Which operator classes take every value, and the check of an index.
 */
#include "postgres.h"

#include "access/brin.h"
#include "access/brin_internal.h"
#include "access/ginblock.h"
#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/partition.h"
#include "catalog/pg_am.h"
#include "catalog/pg_class.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_opclass.h"
#include "catalog/pg_type.h"
#include "commands/defrem.h"
#include "commands/extension.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "advise/fit_internal.h"
#include "base/compat.h"

/* More than the headers, bitmaps and padding of any BRIN or GIN entry. */
#define QB_ENTRY_OVERHEAD 128
#define QB_BRIN_ROOM (BLCKSZ - QB_ENTRY_OVERHEAD)
#define QB_GIN_ROOM ((int) GinMaxItemSize - QB_ENTRY_OVERHEAD)

/* These follow from the operator classes' default parameters. */
#define QB_MINMAX_MULTI_VALUES 32
#define QB_BLOOM_BITS_PER_ROW 1

/* A tsvector keeps a lexeme's length in 11 bits. */
#define QB_LEXEME_WIDTH 2048

static FormData_pg_opclass
read_opclass(Oid opclass)
{
	HeapTuple tuple = SearchSysCache1(CLAOID, ObjectIdGetDatum(opclass));
	FormData_pg_opclass form;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for operator class %u", opclass);
	form = *(Form_pg_opclass) GETSTRUCT(tuple);
	ReleaseSysCache(tuple);
	return form;
}

/*
 * Not numeric, whose distances overflow a float8, nor interval and timetz,
 * whose distances can disagree with their order.
 */
static bool
has_safe_distance(Oid type)
{
	return get_typlen(type) > 0 && type != INTERVALOID && type != TIMETZOID;
}

/* The most bytes that a range's summary of the value takes. */
static int64
brin_summary_bytes(Oid opclass, Node *value, int64 pages_per_range)
{
	FormData_pg_opclass form = read_opclass(opclass);
	int width = qb_fit_max_width(value);

	if (opclass >= FirstUnpinnedObjectId ||
		!qb_fit_type_is_scalar(exprType(value)))
		return PG_INT32_MAX;

	switch (get_opfamily_proc(form.opcfamily, form.opcintype, form.opcintype,
							  BRIN_PROCNUM_OPCINFO))
	{
		case F_BRIN_MINMAX_OPCINFO:
			if (width != QB_UNBOUNDED)
				return 2 * MAXALIGN(width) + MAXIMUM_ALIGNOF;
			break;
		case F_BRIN_MINMAX_MULTI_OPCINFO:
			if (has_safe_distance(form.opcintype))
				return QB_MINMAX_MULTI_VALUES * width + QB_ENTRY_OVERHEAD;
			break;
		case F_BRIN_BLOOM_OPCINFO:
			return pages_per_range * MaxHeapTuplesPerPage *
					   QB_BLOOM_BITS_PER_ROW / BITS_PER_BYTE +
				   QB_ENTRY_OVERHEAD;
		default:
			break;
	}
	return PG_INT32_MAX;
}

static bool
array_elements_fit(Node *value)
{
	Node *array = qb_fit_strip_relabels(value);
	int32 typmod = IsA(array, Var) ? exprTypmod(array) : -1;
	Oid element =
		get_element_type(getBaseTypeAndTypmod(exprType(array), &typmod));
	int width;

	if (!OidIsValid(element) || !qb_fit_type_is_scalar(element))
		return false;
	width = qb_fit_type_width(element, typmod);
	return width != QB_UNBOUNDED && width <= QB_GIN_ROOM;
}

static bool
gin_keys_fit(Oid opclass, const FormData_pg_opclass *form, Node *value)
{
	if (opclass >= FirstUnpinnedObjectId)
	{
		Oid extension = getExtensionOfObject(OperatorClassRelationId, opclass);

		/* Trigrams are made of the text in lower case. */
		return OidIsValid(extension) &&
			   extension == get_extension_oid("pg_trgm", true) &&
			   qb_fit_case_mapping_is_safe(DEFAULT_COLLATION_OID);
	}

	switch (form->opcintype)
	{
		case ANYARRAYOID:
			return array_elements_fit(value);
		case JSONBOID:
			return true; /* both classes hash long keys */
		case TSVECTOROID:
			return QB_LEXEME_WIDTH <= QB_GIN_ROOM;
		default:
			return false;
	}
}

bool
qb_fit_opclass(Oid opclass, Node *expression)
{
	FormData_pg_opclass form = read_opclass(opclass);

	if (!qb_fit_expression_is_safe(expression) ||
		!IsBinaryCoercible(exprType(expression), form.opcintype))
		return false;

	switch (form.opcmethod)
	{
		case HASH_AM_OID:
			return opclass < FirstUnpinnedObjectId &&
				   qb_fit_type_is_scalar(exprType(expression));
		case BRIN_AM_OID:
			return brin_summary_bytes(opclass, expression,
									  BRIN_DEFAULT_PAGES_PER_RANGE) <=
				   QB_BRIN_ROOM;
		case GIN_AM_OID:
			return gin_keys_fit(opclass, &form, expression);
		default:
			return false;
	}
}

/* What the index stores for this column of it, or NULL if that is unsafe. */
static Node *
element_value(Oid relid, const IndexElem *element)
{
	AttrNumber column;
	Oid type;
	int32 typmod;
	Oid collation;

	if (element->expr != NULL)
		return qb_fit_fold_if_safe(element->expr);

	column = get_attnum(relid, element->name);
	if (column <= 0)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("column \"%s\" does not exist", element->name));
	get_atttypetypmodcoll(relid, column, &type, &typmod, &collation);
	return (Node *) makeVar(1, column, type, typmod, collation, 0);
}

static int64
pages_per_range(const IndexStmt *statement)
{
	foreach_node(DefElem, option, statement->options)
	{
		/* A definition that was read back from the catalog has it quoted. */
		if (strcmp(option->defname, "pages_per_range") == 0)
			return pg_strtoint32(defGetString(option));
	}
	return BRIN_DEFAULT_PAGES_PER_RANGE;
}

/* The planner would never be let to search them; see steer/trigram.c. */
static bool
holds_needless_trigrams(const IndexElem *key, Node *value, Oid opclass)
{
	Oid collation = key->collation != NIL
						? get_collation_oid(key->collation, false)
						: exprCollation(value);

	return get_opclass_input_type(opclass) == TEXTOID &&
		   OidIsValid(collation) && !get_collation_isdeterministic(collation);
}

/* values has the keys first. */
static const char *
check_keys(const IndexStmt *statement, List *values, List *conditions)
{
	Oid method = get_index_am_oid(statement->accessMethod, false);
	int64 brin_bytes = 0;
	ListCell *key_cell;
	ListCell *value_cell;

	forboth(key_cell, statement->indexParams, value_cell, values)
	{
		IndexElem *key = lfirst(key_cell);
		Node *value = lfirst(value_cell);
		Oid opclass = ResolveOpClass(key->opclass, exprType(value),
									 statement->accessMethod, method);

		if (key->opclassopts != NIL)
			return "an operator class has parameters";
		if (method == BRIN_AM_OID)
			brin_bytes +=
				brin_summary_bytes(opclass, value, pages_per_range(statement));
		else if (method == BTREE_AM_OID ? opclass >= FirstUnpinnedObjectId
										: !qb_fit_opclass(opclass, value))
			return "an operator class could reject some value";
		if (method == GIN_AM_OID &&
			holds_needless_trigrams(key, value, opclass))
			return "trigrams would miss rows under a nondeterministic collation";
	}

	if (brin_bytes > QB_BRIN_ROOM)
		return "a range's summary could fail or be too large";
	if (method == BTREE_AM_OID && !qb_fit_btree_under(values, conditions))
		return "an entry could be too large";
	return NULL;
}

static bool
has_row_security(Oid relid)
{
	foreach_oid(table, lcons_oid(relid, get_partition_ancestors(relid)))
	{
		HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(table));
		bool enabled;

		if (!HeapTupleIsValid(tuple))
			continue;
		enabled = ((Form_pg_class) GETSTRUCT(tuple))->relrowsecurity;
		ReleaseSysCache(tuple);
		if (enabled)
			return true;
	}
	return false;
}

const char *
qb_fit_check_index(Oid relid, const IndexStmt *statement)
{
	List *elements = list_concat_copy(statement->indexParams,
									  statement->indexIncludingParams);
	List *values = NIL;
	Node *predicate = NULL;

	if (statement->unique)
		return "it is unique";

	foreach_node(IndexElem, element, elements)
	{
		Node *value = element_value(relid, element);

		if (value == NULL)
			return "an expression could raise an error";
		if (qb_fit_shows_values(value))
			return "an expression would show a value to every role";
		values = lappend(values, value);
	}

	if (statement->whereClause != NULL)
	{
		predicate = qb_fit_fold_if_safe(statement->whereClause);
		if (predicate == NULL)
			return "its predicate could raise an error";
		if (qb_fit_holds_constants(predicate) && has_row_security(relid))
			return "its predicate would show values that row-level security hides";
		if (qb_fit_predicate_shows_values(relid, predicate))
			return "its predicate would show a value to every role";
	}

	return check_keys(statement, values,
					  make_ands_implicit((Expr *) predicate));
}
