/*
 * method_brin.c
 *	  Suggesting and sizing BRIN indexes.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_am.h"
#include "commands/defrem.h"

#include "advise/access.h"
#include "advise/btree_size.h"
#include "advise/candidate.h"
#include "advise/fit.h"
#include "advise/sample.h"
#include "advise/scatter.h"
#include "base/compat.h"

/* A row this far from its neighbours, as a share of all values, is astray. */
#define STRAY_DISTANCE 0.05

/* A multi-range summary holds 32 values, and needs some for the rest. */
#define MULTI_VALUES 32
#define MAX_STRAYS_PER_RANGE 8

/* What testing a summary costs, in units of testing a row. */
#define MINMAX_SUMMARY_COST 2.0
#define MULTI_SUMMARY_COST 8.0

#define MAX_PAGES_PER_RANGE 128

static bool
is_multi(const QbColumn *column)
{
	return column->opclass !=
		   GetDefaultOpClass(column->key->type, BRIN_AM_OID);
}

/* Rows that change or fill gaps would stretch a plain minmax summary. */
static bool
will_have_strays(const QbTable *table)
{
	foreach_ptr(QbWrite, write, table->writes)
	{
		if (write->rows_updated > 0 || write->rows_deleted > 0)
			return true;
	}
	return false;
}

/*
 * A search tests every summary, and reads about one range's pages in vain.
 * The sum of the two is least when they are equal.
 */
static int
choose_range(const QbColumn *column, double stray_share)
{
	const QbTable *table = column->key->table;
	double rows_per_page = table->rows / table->pages;
	double cost = is_multi(column) ? MULTI_SUMMARY_COST : MINMAX_SUMMARY_COST;
	double best = sqrt(table->largest_leaf->pages * cost / rows_per_page);

	if (stray_share > 0)
		best = Min(best, MAX_STRAYS_PER_RANGE / (stray_share * rows_per_page));
	if (best < 1)
		return 0;
	return Min(1 << (int) log2(best), MAX_PAGES_PER_RANGE);
}

static QbCandidate *
suggest_for(QbKey *key)
{
	QbColumn *column = qb_model_column(key);
	bool follows_order =
		qb_scatter_follows_order(key->table->largest_leaf, key);
	double stray_share = 0;
	QbCandidate *candidate;

	column->opclass = GetDefaultOpClass(key->type, BRIN_AM_OID);
	if (!OidIsValid(column->opclass) ||
		!(follows_order || key->table->largest_leaf->is_orderable))
		return NULL;

	/* A stray row is far from the rows on both its sides. */
	if (follows_order)
		stray_share =
			(1 - qb_scatter_present_density(key, 2 * STRAY_DISTANCE)) / 2;
	if (stray_share > 0 || will_have_strays(key->table))
		column->opclass = qb_access_sibling_opclass(
			BRIN_AM_OID, column->opclass, "_minmax_multi_ops");
	if (!OidIsValid(column->opclass) ||
		!qb_fit_opclass(column->opclass, key->expression))
		return NULL;

	candidate = qb_candidate_create(&qb_method_brin, list_make1(column));
	candidate->needs_ordering = !follows_order;
	candidate->pages_per_range = choose_range(column, stray_share);
	return candidate->pages_per_range > 0 ? candidate : NULL;
}

/* The planner would go on using that. */
static bool
has_btree(const QbKey *key)
{
	foreach_ptr(QbCandidate, index, key->table->indexes)
	{
		if (index->method == &qb_method_btree && index->predicate == NIL &&
			QB_LEADING(index)->key == key)
			return true;
	}
	return false;
}

static List *
suggest_brins(const QbAccess *access)
{
	List *candidates = NIL;

	foreach_ptr(QbCondition, condition, access->conditions)
	{
		QbCandidate *candidate;

		if ((condition->use == QB_USE_RANGE ||
			 condition->use == QB_USE_POINT) &&
			condition->column->key->attnum > 0 &&
			!has_btree(condition->column->key) &&
			(candidate = suggest_for(condition->column->key)) != NULL)
			candidates = lappend(candidates, candidate);
	}
	return candidates;
}

static void
size_brin(QbCandidate *candidate)
{
	const QbTable *table = candidate->table;
	const QbColumn *column = QB_LEADING(candidate);
	int typlen = qb_sample_values(column->key)->typlen;
	double value = typlen > 0 ? typlen : qb_btree_size_entry(candidate) / 2;
	double summary =
		is_multi(column) ? 32 + MULTI_VALUES * value : 12 + 2 * value;

	/* A leaf's index has a metapage, and a map from ranges to summaries. */
	foreach_ptr(QbLeaf, leaf, table->leaves)
	{
		double ranges =
			ceil((double) leaf->pages / candidate->pages_per_range);

		candidate->bytes +=
			BLCKSZ * (1 + ceil(ranges * sizeof(ItemPointerData) / BLCKSZ) +
					  ceil(ranges * summary / BLCKSZ));
	}
}

static const char *
brin_options(const QbCandidate *candidate)
{
	return psprintf("pages_per_range = %d, autosummarize = on",
					candidate->pages_per_range);
}

const QbMethod qb_method_brin = {.am = BRIN_AM_OID,
								 .kind = QB_KIND_BRIN,
								 .write_ms_per_entry = 0.001,
								 .build_ms_per_entry = 0.0001,
								 .suggest = suggest_brins,
								 .size = size_brin,
								 .options = brin_options};
