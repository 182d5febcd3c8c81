/*
 * model.c
 *	  Tables and keys in the advisor's picture.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/pg_am.h"
#include "commands/defrem.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/plancat.h"
#include "utils/hsearch.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "advise/fingerprint.h"
#include "advise/fit.h"
#include "advise/model.h"
#include "base/compat.h"
#include "base/settings.h"
#include "base/table.h"

QbModel *
qb_model_create(const QbRegistry *registry, QbMemo *memo,
				bool (*orderable)(Oid leaf))
{
	QbModel *model = palloc0(sizeof(QbModel));
	HASHCTL control = {.keysize = sizeof(Oid),
					   .entrysize = sizeof(QbLeaf),
					   .hcxt = CurrentMemoryContext};

	model->registry = registry;
	model->memo = memo;
	model->settings_fingerprint = qb_fingerprint_settings();
	model->orderable = orderable;
	model->leaves = hash_create("query_booster leaves", 16, &control,
								HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	return model;
}

QbLeaf *
qb_model_find_leaf(const QbModel *model, Oid relid)
{
	return hash_search(model->leaves, &relid, HASH_FIND, NULL);
}

static void
add_leaf(QbModel *model, QbTable *table, Oid relid)
{
	Relation relation = try_relation_open(relid, AccessShareLock);
	QbLeaf *leaf;
	double rows;

	if (relation == NULL)
		return;

	leaf = hash_search(model->leaves, &relid, HASH_ENTER, NULL);
	leaf->table = table;
	leaf->attnums =
		palloc0((table->descriptor->natts + 1) * sizeof(AttrNumber));
	for (int attnum = 1; attnum <= table->descriptor->natts; attnum++)
	{
		Form_pg_attribute column =
			TupleDescAttr(table->descriptor, attnum - 1);

		if (relid == table->relid)
			leaf->attnums[attnum] = (AttrNumber) attnum;
		else
			leaf->attnums[attnum] =
				get_attnum(relid, NameStr(column->attname));
	}
	estimate_rel_size(relation, NULL, &leaf->pages, &rows,
					  &leaf->visible_share);
	leaf->file = relation->rd_rel->relfilenode;
	leaf->tablespace = relation->rd_rel->reltablespace;
	leaf->index_oids = RelationGetIndexList(relation);
	leaf->is_orderable = model->orderable != NULL && model->orderable(relid);
	relation_close(relation, NoLock);

	table->leaves = lappend(table->leaves, leaf);
	table->pages += leaf->pages;
	table->rows += rows;
	if (table->largest_leaf == NULL ||
		leaf->pages > table->largest_leaf->pages)
		table->largest_leaf = leaf;
}

QbTable *
qb_model_table(QbModel *model, Oid relid)
{
	Oid root = qb_table_root(relid);
	Relation relation;
	QbTable *table;

	foreach_ptr(QbTable, known, model->tables)
	{
		if (known->relid == root)
			return known;
	}

	table = palloc0(sizeof(QbTable));
	table->relid = root;
	table->memo = model->memo;
	model->tables = lappend(model->tables, table);

	relation = relation_open(root, AccessShareLock);
	table->descriptor = CreateTupleDescCopy(RelationGetDescr(relation));
	table->has_row_security = relation->rd_rel->relrowsecurity;
	relation_close(relation, NoLock);

	if (qb_table_refusal(root) != NULL)
		return table;

	foreach_oid(leaf, qb_table_leaves(root))
		add_leaf(model, table, leaf);
	table->may_change = table->pages > 0 && table->rows >= qb_min_rows;

	table->records = qb_registry_on_table(model->registry, root);
	table->fingerprint = qb_fingerprint_table(table);
	return table;
}

Bitmapset *
qb_model_columns_of(Node *expression)
{
	Bitmapset *columns = NULL;

	foreach_node(Var, var,
				 pull_var_clause(expression, PVC_RECURSE_PLACEHOLDERS))
		columns = bms_add_member(columns, Max(var->varattno, 0));
	return columns;
}

QbKey *
qb_model_key(QbTable *table, Node *expression)
{
	QbKey *key;

	while (IsA(expression, RelabelType))
		expression = (Node *) ((RelabelType *) expression)->arg;

	foreach_ptr(QbKey, known, table->keys)
	{
		if (equal(known->expression, expression))
			return known;
	}

	key = palloc0(sizeof(QbKey));
	key->table = table;
	key->expression = expression;
	key->type = exprType(expression);
	key->columns = qb_model_columns_of(expression);
	if (IsA(expression, Var))
		key->attnum = ((Var *) expression)->varattno;
	key->btree_opclass = GetDefaultOpClass(key->type, BTREE_AM_OID);
	key->is_safe = !bms_is_member(0, key->columns) &&
				   qb_fit_expression_is_safe(expression);
	key->is_bounded =
		key->is_safe && qb_fit_max_width(expression) != QB_UNBOUNDED;
	key->fingerprint = qb_fingerprint_key(key);
	table->keys = lappend(table->keys, key);
	return key;
}

QbKey *
qb_model_column_key(QbTable *table, AttrNumber attnum)
{
	Form_pg_attribute column = TupleDescAttr(table->descriptor, attnum - 1);

	foreach_ptr(QbKey, known, table->keys)
	{
		if (known->attnum == attnum)
			return known;
	}
	return qb_model_key(table, (Node *) makeVar(1, attnum, column->atttypid,
												column->atttypmod,
												column->attcollation, 0));
}

QbColumn *
qb_model_column(QbKey *key)
{
	QbColumn *column = palloc0(sizeof(QbColumn));

	column->key = key;
	column->opclass = key->btree_opclass;
	column->collation = exprCollation(key->expression);
	return column;
}

typedef struct Renumbering
{
	int varno;
	const AttrNumber *attnums; /* the new numbers, by the old; or else */
	Oid from_relid;			   /* go by the columns' names */
	Oid to_relid;
} Renumbering;

static Node *
renumber(Node *node, void *arg)
{
	const Renumbering *map = arg;
	const Var *var = (Var *) node;
	AttrNumber attnum;

	if (node == NULL)
		return NULL;
	if (!IsA(node, Var))
		return expression_tree_mutator(node, renumber, arg);

	attnum = var->varattno;
	if (attnum > 0 && map->attnums != NULL)
		attnum = map->attnums[attnum];
	else if (attnum > 0 && map->from_relid != map->to_relid)
		attnum = get_attnum(map->to_relid,
							get_attname(map->from_relid, attnum, false));
	return (Node *) makeVar(map->varno, attnum, var->vartype, var->vartypmod,
							var->varcollid, 0);
}

Node *
qb_model_import(const QbTable *table, Oid relid, Node *expression)
{
	Renumbering map = {
		.varno = 1, .from_relid = relid, .to_relid = table->relid};

	/* The mutator alone would share constants' values with the original. */
	return renumber(copyObjectImpl(expression), &map);
}

Node *
qb_model_export(const QbLeaf *leaf, Index varno, Node *expression)
{
	Renumbering map = {.varno = (int) varno, .attnums = leaf->attnums};

	return renumber(expression, &map);
}
