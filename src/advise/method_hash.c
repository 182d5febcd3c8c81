/*
 * method_hash.c
 *	  Suggesting and sizing hash indexes.
 *
 * A hash index takes values of any length, and unlike a guarded btree it is
 * one index, and gives the planner statistics on an expression.  It suits only
 * keys that seldom repeat: inserts walk the whole chain of equal entries.
 */
#include "postgres.h"

#include <math.h>

#include "access/hash.h"
#include "catalog/pg_am.h"
#include "commands/defrem.h"
#include "utils/lsyscache.h"

#include "advise/candidate.h"
#include "advise/fit.h"
#include "advise/memo.h"
#include "advise/sample.h"
#include "base/compat.h"

#define ENTRY_BYTES                                                           \
	(MAXALIGN(sizeof(IndexTupleData) + sizeof(uint32)) + sizeof(ItemIdData))
#define PAGE_ENTRIES                                                          \
	((double) (BLCKSZ - SizeOfPageHeaderData - sizeof(HashPageOpaqueData)) /  \
	 ENTRY_BYTES)

/* The most rows that one value may have; a few pages of entries. */
#define MAX_REPEATS 1000

/* What chance may put in a sample of the least repetitive key. */
#define CHANCE_REPEATS 5

static int
compare_hashes(const void *a, const void *b)
{
	uint32 left = *(const uint32 *) a;
	uint32 right = *(const uint32 *) b;

	return (left > right) - (left < right);
}

/* The sample's hashes of the key, sorted, leaving out nulls. */
static uint32 *
sorted_hashes(QbKey *key, int *count)
{
	const QbSample *sample = qb_sample_of(key->table);
	const uint32 *all = qb_sample_hashes(key);
	uint32 *hashes = palloc(sample->count * sizeof(uint32));

	*count = 0;
	for (int row = 0; row < sample->count; row++)
	{
		if (!qb_sample_values(key)->nulls[row])
			hashes[(*count)++] = all[row];
	}
	qsort(hashes, *count, sizeof(uint32), compare_hashes);
	return hashes;
}

static bool
seldom_repeats_in_sample(QbKey *key)
{
	const QbSample *sample = qb_sample_of(key->table);
	int limit =
		(int) Max(MAX_REPEATS * sample->count / Max(sample->table_rows, 1),
				  CHANCE_REPEATS);
	int count;
	const uint32 *hashes = sorted_hashes(key, &count);

	for (int i = limit; i < count; i++)
	{
		if (hashes[i] == hashes[i - limit])
			return false;
	}
	return true;
}

static bool
seldom_repeats(QbKey *key)
{
	QbFact seldom = {0};

	if (!qb_memo_recall(key->table, QB_TOPIC_REPEATS, key->fingerprint,
						&seldom))
	{
		seldom.figures[0] = seldom_repeats_in_sample(key);
		qb_memo_note(key->table, QB_TOPIC_REPEATS, key->fingerprint, seldom);
	}
	return seldom.figures[0] > 0;
}

static List *
suggest_hashes(const QbAccess *access)
{
	List *candidates = NIL;

	foreach_ptr(QbCondition, condition, access->conditions)
	{
		QbColumn *column;

		if ((condition->use != QB_USE_POINT && condition->use != QB_USE_LIST &&
			 condition->use != QB_USE_JOIN) ||
			condition->column->key->is_bounded)
			continue;

		column = qb_model_column(condition->column->key);
		column->collation = condition->column->collation;
		column->opclass = GetDefaultOpClass(column->key->type, HASH_AM_OID);
		if (OidIsValid(column->opclass) &&
			qb_fit_opclass(column->opclass, column->key->expression) &&
			seldom_repeats(column->key))
			candidates =
				lappend(candidates, qb_candidate_create(&qb_method_hash,
														list_make1(column)));
	}
	return candidates;
}

static void
size_hash(QbCandidate *candidate)
{
	QbKey *key = QB_LEADING(candidate)->key;
	const QbSample *sample = qb_sample_of(key->table);
	int present;
	double repeats;

	pfree(sorted_hashes(key, &present));
	candidate->row_share = (double) present / Max(sample->count, 1);
	repeats = sample->table_rows * candidate->row_share /
			  qb_sample_key_distinct(key);

	foreach_ptr(QbLeaf, leaf, key->table->leaves)
	{
		/* A build makes buckets for all rows, whether null or not. */
		double rows = sample->table_rows * leaf->pages / key->table->pages;
		double needed = rows / (PAGE_ENTRIES * HASH_DEFAULT_FILLFACTOR / 100);
		double buckets =
			_hash_get_totalbuckets(_hash_spareindex((uint32) Max(needed, 2)));
		double load = Max(rows * candidate->row_share / buckets, 1);

		/* Equal values travel together, so some buckets spill over. */
		double spilling =
			erfc((PAGE_ENTRIES - load) / sqrt(2 * load * Max(repeats, 1))) / 2;

		candidate->bytes += BLCKSZ * (buckets * (1 + spilling) + 2);
	}
}

const QbMethod qb_method_hash = {.am = HASH_AM_OID,
								 .kind = QB_KIND_HASH,
								 .write_ms_per_entry = 0.004,
								 .build_ms_per_entry = 0.001,
								 .suggest = suggest_hashes,
								 .size = size_hash};
