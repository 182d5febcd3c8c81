/*
 * scatter.c
 *	  How close together the rows with like values of a key lie.
 *
 * Correlation cannot tell this: sorting by region correlates well with town,
 * yet mixes a region's towns on every page.  So we put the sample in the order
 * in question, and look at how far apart neighbours are in the key's order.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_statistic.h"
#include "common/hashfn.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "advise/candidate.h"
#include "advise/memo.h"
#include "advise/sample.h"
#include "advise/scatter.h"
#include "base/compat.h"

/* Below this the planner will not use a BRIN index, however good it is. */
#define MIN_CORRELATION 0.8

/* Sorted distances in rank between neighbouring rows. */
typedef struct Gaps
{
	const QbCandidate *ordering;
	int count;
	float *sizes;
} Gaps;

static int
compare_by_ranks(const void *a, const void *b, void *arg)
{
	int left = *(const int *) a;
	int right = *(const int *) b;

	foreach_ptr(float, ranks, (List *) arg)
	{
		if (ranks[left] != ranks[right])
			return ranks[left] < ranks[right] ? -1 : 1;
	}

	/* A rewrite leaves equal rows in no particular order. */
	if (arg != NULL)
		return murmurhash32(left) < murmurhash32(right) ? -1 : left != right;
	return left - right;
}

static int
compare_gaps(const void *a, const void *b)
{
	float left = *(const float *) a;
	float right = *(const float *) b;

	return (left > right) - (left < right);
}

static const Gaps *
gaps_of(QbKey *key, const QbCandidate *ordering)
{
	const QbSample *sample = qb_sample_of(key->table);
	const float *ranks = qb_sample_ranks(key);
	List *order = NIL;
	Gaps *gaps;
	int *rows;

	foreach_ptr(Gaps, known, key->gaps)
	{
		if (known->ordering == ordering)
			return known;
	}

	rows = palloc(sample->count * sizeof(int));
	for (int row = 0; row < sample->count; row++)
		rows[row] = row;
	foreach_ptr(QbColumn, column, ordering ? ordering->columns : NIL)
		order = lappend(order, (void *) qb_sample_ranks(column->key));
	qsort_arg(rows, sample->count, sizeof(int), compare_by_ranks, order);

	gaps = palloc0(sizeof(Gaps));
	gaps->ordering = ordering;
	gaps->sizes = palloc(sample->count * sizeof(float));
	for (int i = 1; i < sample->count; i++)
	{
		if (ordering != NULL || sample->blocks[i] == sample->blocks[i - 1])
			gaps->sizes[gaps->count++] =
				fabsf(ranks[rows[i]] - ranks[rows[i - 1]]);
	}
	qsort(gaps->sizes, gaps->count, sizeof(float), compare_gaps);
	pfree(rows);

	key->gaps = lappend(key->gaps, gaps);
	return gaps;
}

double
qb_scatter_density(QbKey *key, const QbCandidate *ordering, double selectivity)
{
	MemoryContext caller;
	const Gaps *gaps;
	double reach;
	int low = 0;
	int high;

	if (ordering != NULL && QB_LEADING(ordering)->key == key)
		return 1;

	/* The planner calls us too, in a context that does not last. */
	caller = MemoryContextSwitchTo(GetMemoryChunkContext(key));
	gaps = gaps_of(key, ordering);
	MemoryContextSwitchTo(caller);

	/* The sample cannot show neighbours closer than a few of its own rows. */
	reach = Max(selectivity / 2, 3.0 / Max(gaps->count, 1));
	for (high = gaps->count; low < high;)
	{
		int middle = (low + high) / 2;

		if (gaps->sizes[middle] <= reach)
			low = middle + 1;
		else
			high = middle;
	}
	return Max((double) low / Max(gaps->count, 1), selectivity);
}

double
qb_scatter_present_density(QbKey *key, double selectivity)
{
	uint64 subject =
		hash_bytes_extended((const unsigned char *) &selectivity,
							sizeof(selectivity), key->fingerprint);
	QbFact density = {0};

	if (!qb_memo_recall(key->table, QB_TOPIC_DENSITY, subject, &density))
	{
		density.figures[0] = qb_scatter_density(key, NULL, selectivity);
		qb_memo_note(key->table, QB_TOPIC_DENSITY, subject, density);
	}
	return density.figures[0];
}

double
qb_scatter_page_share(const QbTable *table, double selectivity, double density)
{
	double rows_per_page = Max(table->rows / table->pages, 1);

	if (density <= 0)
		return 0;
	return selectivity / density * (1 - pow(1 - density, rows_per_page));
}

bool
qb_scatter_follows_order(const QbLeaf *leaf, const QbKey *key)
{
	HeapTuple statistics = SearchSysCache3(
		STATRELATTINH, ObjectIdGetDatum(leaf->relid),
		Int16GetDatum(leaf->attnums[key->attnum]), BoolGetDatum(false));
	AttStatsSlot slot;
	double correlation = 0;

	if (!HeapTupleIsValid(statistics))
		return false;
	if (get_attstatsslot(&slot, statistics, STATISTIC_KIND_CORRELATION,
						 InvalidOid, ATTSTATSSLOT_NUMBERS))
	{
		correlation = fabsf(slot.numbers[0]);
		free_attstatsslot(&slot);
	}
	ReleaseSysCache(statistics);
	return correlation >= MIN_CORRELATION;
}
