/*
 * estimates.c
 *	  Telling the planner what we know better, while it costs candidates.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_statistic.h"
#include "utils/rel.h"
#include "utils/selfuncs.h"
#include "utils/syscache.h"

#include "advise/candidate.h"
#include "advise/estimates.h"
#include "advise/sample.h"
#include "base/compat.h"

/* Estimates within this ratio of the count are left alone. */
#define MIN_CORRECTION 2.0

static const QbModel *planned_model;
static const QbQuery *planned_query;

static get_index_stats_hook_type prev_get_index_stats_hook;
static get_relation_stats_hook_type prev_get_relation_stats_hook;

/*
 * The rows that a call keeps, or 0 unless one pattern is clearly this access.
 */
static double
counted_rows(const QbQuery *query, const QbAccess *access)
{
	const QbPattern *match = NULL;

	foreach_ptr(QbPattern, pattern, query->statement->patterns)
	{
		if (pattern->relid != access->table->relid || pattern->calls <= 0)
			continue;
		if (match != NULL)
			return 0;
		match = pattern;
	}
	foreach_ptr(QbAccess, other, query->accesses)
	{
		if (other != access && other->table == access->table)
			return 0;
	}

	/* A table that is scanned many times in a call has its rows added up. */
	if (match == NULL ||
		match->rows_scanned / match->calls > 1.5 * access->table->rows)
		return 0;
	return match->rows_kept / match->calls;
}

void
qb_estimates_calibrate(QbQuery *query)
{
	foreach_ptr(QbAccess, access, query->accesses)
	{
		double ratio = counted_rows(query, access) / access->rows;
		const QbCondition *sharpest = NULL;

		foreach_ptr(QbCondition, condition, access->conditions)
		{
			if (sharpest == NULL ||
				condition->selectivity < sharpest->selectivity)
				sharpest = condition;
		}
		if (ratio >= MIN_CORRECTION && sharpest != NULL &&
			(sharpest->use == QB_USE_POINT || sharpest->use == QB_USE_LIST) &&
			sharpest->column->key->attnum > 0)
		{
			access->popular_key = sharpest->column->key;
			access->popularity = ratio;
			access->rows *= ratio;
		}
	}
}

/*
 * The values that people ask for tend to have more rows than the average that
 * the planner assumes.  Pretend that the column has fewer values.
 */
static bool
popular_statistics(PlannerInfo *root, RangeTblEntry *rte, AttrNumber attnum,
				   VariableStatData *data)
{
	const QbLeaf *leaf = qb_model_find_leaf(planned_model, rte->relid);

	foreach_ptr(QbAccess, access, leaf ? planned_query->accesses : NIL)
	{
		Form_pg_statistic form;

		if (access->popular_key == NULL || access->table != leaf->table ||
			leaf->attnums[access->popular_key->attnum] != attnum)
			continue;

		data->statsTuple =
			SearchSysCacheCopy3(STATRELATTINH, ObjectIdGetDatum(rte->relid),
								Int16GetDatum(attnum), BoolGetDatum(rte->inh));
		if (!HeapTupleIsValid(data->statsTuple))
			break;
		form = (Form_pg_statistic) GETSTRUCT(data->statsTuple);
		form->stadistinct /= (float4) access->popularity;
		data->freefunc = heap_freetuple;

		/* With acl_ok unset, only leakproof operators see the values. */
		return true;
	}
	return prev_get_relation_stats_hook != NULL &&
		   prev_get_relation_stats_hook(root, rte, attnum, data);
}

/*
 * A real index on an expression, unless it is partial, would be analyzed.  The
 * number of distinct values is most of what the planner would learn from that.
 */
static bool
expression_statistics(PlannerInfo *root, Oid index, AttrNumber position,
					  VariableStatData *data)
{
	const QbCandidate *candidate =
		qb_candidate_by_fake_oid(planned_model, index);
	Datum values[Natts_pg_statistic] = {0};
	bool nulls[Natts_pg_statistic] = {0};
	const QbColumn *column;
	Relation catalog;

	if (candidate == NULL)
		return prev_get_index_stats_hook != NULL &&
			   prev_get_index_stats_hook(root, index, position, data);
	if (candidate->predicate != NIL || candidate->guards != NIL)
		return false;

	column = list_nth(candidate->columns, position - 1);
	values[Anum_pg_statistic_stanullfrac - 1] = Float4GetDatum(0);
	values[Anum_pg_statistic_stadistinct - 1] =
		Float4GetDatum((float4) qb_sample_key_distinct(column->key));
	for (int i = Anum_pg_statistic_stanumbers1; i <= Natts_pg_statistic; i++)
		nulls[i - 1] = true;

	catalog = table_open(StatisticRelationId, AccessShareLock);
	data->statsTuple =
		heap_form_tuple(RelationGetDescr(catalog), values, nulls);
	data->freefunc = heap_freetuple;
	table_close(catalog, AccessShareLock);
	return true;
}

void
qb_estimates_begin(const QbModel *model, const QbQuery *query)
{
	planned_model = model;
	planned_query = query;
	prev_get_index_stats_hook = get_index_stats_hook;
	get_index_stats_hook = expression_statistics;
	prev_get_relation_stats_hook = get_relation_stats_hook;
	get_relation_stats_hook = popular_statistics;
}

void
qb_estimates_end(void)
{
	get_index_stats_hook = prev_get_index_stats_hook;
	get_relation_stats_hook = prev_get_relation_stats_hook;
}
