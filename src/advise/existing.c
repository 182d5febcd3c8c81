/*
 * existing.c
 *	  The indexes that a table already has, in the advisor's terms.
 */
#include "postgres.h"

#include "access/brin.h"
#include "access/genam.h"
#include "access/table.h"
#include "catalog/pg_am.h"
#include "nodes/nodeFuncs.h"
#include "storage/bufmgr.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "advise/candidate.h"
#include "advise/existing.h"
#include "advise/upkeep.h"
#include "base/compat.h"
#include "registry/mark.h"
#include "replay/sandbox.h"

static bool
is_guard(Node *condition)
{
	return is_opclause(condition) && IsA(get_leftop(condition), CoalesceExpr);
}

static QbCandidate *
describe(QbTable *table, Relation index, const QbIndexClauses *clauses,
		 bool is_ours)
{
	Oid leaf = index->rd_index->indrelid;
	List *expressions =
		(List *) qb_model_import(table, leaf, (Node *) clauses->expressions);
	List *columns = NIL;
	List *included = NIL;
	QbCandidate *existing;
	int next_expression = 0;

	for (int i = 0; i < IndexRelationGetNumberOfAttributes(index); i++)
	{
		AttrNumber attnum = index->rd_index->indkey.values[i];
		QbKey *key =
			attnum == 0
				? qb_model_key(table, list_nth(expressions, next_expression++))
				: qb_model_column_key(
					  table, get_attnum(table->relid,
										get_attname(leaf, attnum, false)));
		QbColumn *column;

		if (i >= IndexRelationGetNumberOfKeyAttributes(index))
		{
			included = lappend(included, key);
			continue;
		}
		column = qb_model_column(key);
		column->opclass =
			get_index_column_opclass(RelationGetRelid(index), i + 1);
		column->collation = index->rd_indcollation[i];
		column->descending = (index->rd_indoption[i] & INDOPTION_DESC) != 0;
		column->nulls_first =
			(index->rd_indoption[i] & INDOPTION_NULLS_FIRST) != 0;
		columns = lappend(columns, column);
	}

	existing = qb_candidate_create(
		qb_candidate_method_for(index->rd_rel->relam), columns);
	existing->included = included;
	if (existing->method == &qb_method_brin)
		existing->pages_per_range = (int) BrinGetPagesPerRange(index);
	foreach_ptr(
		Node, condition,
		(List *) qb_model_import(table, leaf, (Node *) clauses->predicate))
	{
		if (is_ours && is_guard(condition))
			existing->guards = lappend(existing->guards, condition);
		else
			existing->predicate = lappend(existing->predicate, condition);
	}
	return existing;
}

/* One partition's own index says nothing about the others. */
static bool
covers_whole_table(const QbTable *table, Relation index)
{
	return list_length(table->leaves) == 1 || index->rd_rel->relispartition;
}

void
qb_existing_load(QbModel *model, QbTable *table)
{
	Relation leaf = table_open(table->largest_leaf->relid, NoLock);

	foreach_oid(oid, RelationGetIndexList(leaf))
	{
		Relation index = index_open(oid, AccessShareLock);
		const QbMark *mark = qb_mark_read(RelationRelationId, oid);
		QbIndexClauses clauses;

		if (index->rd_index->indisvalid &&
			(mark ? mark->state == QB_STATE_ACTIVE && !mark->is_overflow
				  : covers_whole_table(table, index)) &&
			qb_sandbox_read_index(index, &clauses))
		{
			QbCandidate *existing =
				describe(table, index, &clauses, mark != NULL);

			table->indexes = lappend(table->indexes, existing);
			if (mark != NULL && existing->method != NULL)
			{
				existing->existing_id = mark->id;
				existing->is_chosen = true;
				existing->bytes = (double) RelationGetNumberOfBlocks(index) *
								  BLCKSZ * table->pages /
								  table->largest_leaf->pages;
				qb_candidate_enlist(model, existing);
			}
		}
		index_close(index, NoLock);
	}
	table_close(leaf, NoLock);

	foreach_ptr(QbCandidate, ours, table->candidates)
		qb_upkeep_charge(ours);
}
