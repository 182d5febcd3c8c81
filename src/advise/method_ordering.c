/*
 * method_ordering.c
 *	  Suggesting orders for a table's rows.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "advise/candidate.h"
#include "advise/sample.h"
#include "advise/scatter.h"
#include "base/compat.h"
#include "base/settings.h"

/* Fewer rows than this are found quickly wherever they lie. */
#define MIN_ROWS_FETCHED 50

/* Rows this well packed have little to gain. */
#define PACKED_DENSITY 0.8

#define REST_AFTER_BAN (30 * USECS_PER_DAY)

static bool
may_be_ordered(const QbTable *table)
{
	bool has_quiet_leaf = false;

	foreach_ptr(QbOptimization, record, table->records)
	{
		if (record->kind != QB_KIND_ORDERING)
			continue;

		/* One order at a time, or two workloads would take turns. */
		if (record->state == QB_STATE_ACTIVE)
			return false;

		/* A rewrite is too dear to work through the runners-up. */
		if (record->state == QB_STATE_BANNED &&
			GetCurrentTimestamp() < record->state_since + REST_AFTER_BAN)
			return false;
	}
	foreach_ptr(QbLeaf, leaf, table->leaves)
		has_quiet_leaf |= leaf->is_orderable && leaf->pages > 0;
	return has_quiet_leaf;
}

static List *
append_column(List *columns, QbKey *key)
{
	if (key->attnum <= 0 || !OidIsValid(key->btree_opclass) ||
		list_length(columns) >= qb_max_key_columns ||
		qb_candidate_has_key(columns, key))
		return columns;
	return lappend(columns, qb_model_column(key));
}

/* Within one value of the leading key, the order that most searches want. */
static List *
append_second(List *columns)
{
	const QbKey *leading = ((QbColumn *) linitial(columns))->key;
	QbKey *best = NULL;
	double best_ms = 0;

	foreach_ptr(QbQuery, query, leading->table->queries)
	{
		foreach_ptr(QbAccess, access, query->accesses)
		{
			QbKey *second = access->order
								? ((QbColumn *) linitial(access->order))->key
								: NULL;
			bool fixes_leading = false;

			foreach_ptr(QbCondition, condition, access->conditions)
			{
				if (condition->use == QB_USE_NONE)
					continue;
				if (condition->column->key == leading)
					fixes_leading |= condition->use != QB_USE_RANGE;
				else if (condition->use == QB_USE_RANGE ||
						 condition->use == QB_USE_POINT)
					second = condition->column->key;
			}
			if (fixes_leading && second != NULL &&
				query->statement->total_ms >= best_ms)
			{
				best = second;
				best_ms = query->statement->total_ms;
			}
		}
	}
	return best ? append_column(columns, best) : columns;
}

/* Sorting shuffles equal rows, unless it is told the order that they have. */
static List *
append_present_order(List *columns)
{
	QbTable *table = ((QbColumn *) linitial(columns))->key->table;
	int attnum = -1;

	while (list_length(columns) == 1 &&
		   (attnum = bms_next_member(table->columns_read, attnum)) > 0)
	{
		QbKey *key = qb_model_column_key(table, (AttrNumber) attnum);

		if (qb_scatter_follows_order(table->largest_leaf, key) &&
			qb_sample_key_distinct(key) > table->pages)
			columns = append_column(columns, key);
	}
	return columns;
}

static List *
suggest_orderings(const QbAccess *access)
{
	List *candidates = NIL;

	if (!may_be_ordered(access->table))
		return NIL;

	foreach_ptr(QbCondition, condition, access->conditions)
	{
		List *columns;
		QbKey *key;

		if (condition->use == QB_USE_NONE ||
			condition->use == QB_USE_OPERATOR ||
			condition->use == QB_USE_PREFIX || access->rows < MIN_ROWS_FETCHED)
			continue;

		key = condition->column->key;
		columns = append_column(NIL, key);
		if (columns != NIL &&
			qb_scatter_present_density(key, 0.01) < PACKED_DENSITY)
			candidates = lappend(
				candidates, qb_candidate_create(
								&qb_method_ordering,
								append_present_order(append_second(columns))));
	}
	return candidates;
}

/* The copy takes the place of the original. */
static void
size_ordering(QbCandidate *candidate)
{
	candidate->bytes = 0;
}

const QbMethod qb_method_ordering = {.am = InvalidOid,
									 .kind = QB_KIND_ORDERING,
									 .build_ms_per_entry = 0.002,
									 .suggest = suggest_orderings,
									 .size = size_ordering};
