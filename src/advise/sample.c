/*
 * sample.c
 *	  A block sample of a table, and what it says about keys.
 *
 * Only allow-listed expressions are evaluated here, so no user's code runs.
 * The seed is fixed: an unchanged table gets unchanged advice.
 */
#include "postgres.h"

#include <math.h>

#include "access/detoast.h"
#include "access/relation.h"
#include "access/tableam.h"
#include "common/hashfn.h"
#include "common/pg_prng.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "port/pg_bitutils.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/sortsupport.h"
#include "utils/typcache.h"

#include "advise/memo.h"
#include "advise/sample.h"
#include "base/compat.h"

#define MIN_SAMPLE_ROWS 2000
#define MAX_SAMPLE_ROWS 30000
#define SAMPLE_SEED 1

/* Values stored out of line are slow to fetch, and may be huge. */
#define MAX_TOASTED_BYTES (16 * 1024 * 1024)

typedef struct Sampler
{
	QbTable *table;
	QbSample *sample;
	int capacity;
	double rows_seen;
	Size toasted_bytes;
} Sampler;

static QbValues *
make_values(Oid type, int capacity)
{
	QbValues *values = palloc0(sizeof(QbValues));

	get_typlenbyvalalign(type, &values->typlen, &values->typbyval,
						 &values->typalign);
	values->datums = palloc(capacity * sizeof(Datum));
	values->nulls = palloc(capacity * sizeof(bool));
	return values;
}

static void
set_value(QbValues *values, int row, Datum datum, bool is_null)
{
	values->nulls[row] = is_null;
	values->datums[row] =
		is_null ? (Datum) 0
				: datumCopy(datum, values->typbyval, values->typlen);
}

static void
keep_row(Sampler *sampler, const QbLeaf *leaf, TupleTableSlot *slot,
		 int leaf_number, int block_number)
{
	QbSample *sample = sampler->sample;
	Size toasted = 0;
	int attnum = -1;

	sampler->rows_seen++;
	if (sample->count == sampler->capacity)
		return;

	while ((attnum = bms_next_member(sampler->table->columns_read, attnum)) >
		   0)
	{
		QbValues *values = sample->columns[attnum];
		bool is_null;
		Datum datum = slot_getattr(slot, leaf->attnums[attnum], &is_null);

		if (!is_null && values->typlen == -1 &&
			VARATT_IS_EXTERNAL(DatumGetPointer(datum)))
			toasted += toast_raw_datum_size(datum);
		set_value(values, sample->count, datum, is_null);
	}
	if (toasted > MAX_TOASTED_BYTES - sampler->toasted_bytes)
		return;

	sampler->toasted_bytes += toasted;
	sample->leaves[sample->count] = leaf_number;
	sample->blocks[sample->count++] = block_number;
}

/* Read the chosen blocks, numbered across all leaves, that lie in this one. */
static int
read_leaf(Sampler *sampler, int leaf_number, double first_block,
		  const double *chosen, int next, int chosen_count)
{
	const QbLeaf *leaf = list_nth(sampler->table->leaves, leaf_number);
	Relation relation = relation_open(leaf->relid, NoLock);
	TupleTableSlot *slot = table_slot_create(relation, NULL);

	for (; next < chosen_count && chosen[next] < first_block + leaf->pages;
		 next++)
	{
		BlockNumber block = (BlockNumber) (chosen[next] - first_block);
		ItemPointerData first;
		ItemPointerData last;
		TableScanDesc scan;

		CHECK_FOR_INTERRUPTS();
		ItemPointerSet(&first, block, FirstOffsetNumber);
		ItemPointerSet(&last, block, MaxOffsetNumber);
		scan = table_beginscan_tidrange(relation, GetActiveSnapshot(), &first,
										&last);
		while (
			table_scan_getnextslot_tidrange(scan, ForwardScanDirection, slot))
			keep_row(sampler, leaf, slot, leaf_number, next);
		table_endscan(scan);
	}
	ExecDropSingleTupleTableSlot(slot);
	relation_close(relation, NoLock);
	return next;
}

/* One block from each of count equal stretches of the table. */
static double *
choose_blocks(double pages, int count)
{
	double *chosen = palloc(count * sizeof(double));
	pg_prng_state random;

	pg_prng_seed(&random, SAMPLE_SEED);
	for (int i = 0; i < count; i++)
	{
		double start = floor(pages * i / count);
		double end = floor(pages * (i + 1) / count);

		chosen[i] = start + floor((end - start) * pg_prng_double(&random));
	}
	return chosen;
}

const QbSample *
qb_sample_of(QbTable *table)
{
	Sampler sampler = {.table = table};
	double wanted;
	double first_block = 0;
	double *chosen;
	int block_count;
	int next = 0;
	int attnum = -1;

	if (table->sample != NULL)
		return table->sample;

	/* Repeated values start to show at about the square root of the rows. */
	wanted =
		Min(Max(10 * sqrt(table->rows), MIN_SAMPLE_ROWS), MAX_SAMPLE_ROWS);
	block_count = (int) Min(ceil(table->pages * wanted / Max(table->rows, 1)),
							Min(table->pages, MAX_SAMPLE_ROWS));
	sampler.capacity = (int) (2 * wanted);

	sampler.sample = palloc0(sizeof(QbSample));
	sampler.sample->blocks = palloc(sampler.capacity * sizeof(int));
	sampler.sample->leaves = palloc(sampler.capacity * sizeof(int));
	sampler.sample->columns =
		palloc0((table->descriptor->natts + 1) * sizeof(QbValues *));
	while ((attnum = bms_next_member(table->columns_read, attnum)) > 0)
		sampler.sample->columns[attnum] =
			make_values(TupleDescAttr(table->descriptor, attnum - 1)->atttypid,
						sampler.capacity);

	chosen = choose_blocks(table->pages, block_count);
	for (int i = 0; i < list_length(table->leaves); i++)
	{
		next = read_leaf(&sampler, i, first_block, chosen, next, block_count);
		first_block += ((QbLeaf *) list_nth(table->leaves, i))->pages;
	}
	sampler.sample->table_rows =
		sampler.rows_seen * table->pages / block_count;
	table->sample = sampler.sample;
	return table->sample;
}

static QbValues *
evaluate(QbTable *table, Node *expression)
{
	const QbSample *sample = qb_sample_of(table);
	QbValues *values = make_values(exprType(expression), sample->count);
	Bitmapset *columns = qb_model_columns_of(expression);
	TupleTableSlot *slot =
		MakeSingleTupleTableSlot(table->descriptor, &TTSOpsVirtual);
	ExprContext *context = CreateStandaloneExprContext();
	ExprState *state;

	expression = copyObjectImpl(expression);
	fix_opfuncids(expression);
	state = ExecInitExpr((Expr *) expression, NULL);
	context->ecxt_scantuple = slot;
	ExecStoreAllNullTuple(slot);

	for (int row = 0; row < sample->count; row++)
	{
		int attnum = -1;
		bool is_null;
		Datum datum;

		CHECK_FOR_INTERRUPTS();
		while ((attnum = bms_next_member(columns, attnum)) > 0)
		{
			slot->tts_values[attnum - 1] =
				sample->columns[attnum]->datums[row];
			slot->tts_isnull[attnum - 1] = sample->columns[attnum]->nulls[row];
		}
		datum = ExecEvalExprSwitchContext(state, context, &is_null);
		set_value(values, row, datum, is_null);
		ResetExprContext(context);
	}
	FreeExprContext(context, true);
	ExecDropSingleTupleTableSlot(slot);
	return values;
}

const QbValues *
qb_sample_values(QbKey *key)
{
	if (key->values == NULL)
		key->values = key->attnum > 0
						  ? qb_sample_of(key->table)->columns[key->attnum]
						  : evaluate(key->table, key->expression);
	return key->values;
}

bool *
qb_sample_matches(QbTable *table, List *conditions)
{
	int count = qb_sample_of(table)->count;
	bool *matches = palloc(count * sizeof(bool));

	memset(matches, true, count * sizeof(bool));
	foreach_ptr(Node, condition, conditions)
	{
		const QbValues *values =
			qb_sample_values(qb_model_key(table, condition));

		for (int row = 0; row < count; row++)
			matches[row] &=
				!values->nulls[row] && DatumGetBool(values->datums[row]);
	}
	return matches;
}

const uint32 *
qb_sample_hashes(QbKey *key)
{
	int count = qb_sample_of(key->table)->count;
	const QbValues *values = qb_sample_values(key);

	if (values->hashes == NULL)
	{
		uint32 *hashes = palloc0(count * sizeof(uint32));

		for (int row = 0; row < count; row++)
		{
			if (!values->nulls[row])
				hashes[row] = datum_image_hash(
					values->datums[row], values->typbyval, values->typlen);
		}
		key->values->hashes = hashes;
	}
	return values->hashes;
}

/*
 * Chao and Lin's estimator for sampling without replacement.  Neighbours are
 * no independent draws, so a thing counts once for each block that it is in.
 */
double
qb_sample_distinct(const QbSample *sample, const QbSighting *sightings,
				   int count)
{
	uint32 mask = pg_nextpower2_32(2 * Max(count, 1)) - 1;
	QbSighting *latest =
		palloc_extended((mask + 1) * sizeof(QbSighting), MCXT_ALLOC_HUGE);
	uint8 *blocks = palloc0(mask + 1);
	double seen_in[4] = {0}; /* by number of blocks, three at most */
	double share = sample->count / Max(sample->table_rows, 1);
	double distinct;

	for (int i = 0; i < count; i++)
	{
		uint32 at = murmurhash32((uint32) (sightings[i].hash >> 32) ^
								 (uint32) sightings[i].hash) &
					mask;

		while (blocks[at] > 0 && latest[at].hash != sightings[i].hash)
			at = (at + 1) & mask;
		if (blocks[at] == 0 ||
			(blocks[at] < 3 && latest[at].block != sightings[i].block))
		{
			seen_in[blocks[at]++]--;
			seen_in[blocks[at]]++;
		}
		latest[at] = sightings[i];
	}
	pfree(latest);
	pfree(blocks);

	distinct = seen_in[1] + seen_in[2] + seen_in[3];
	if (share < 1 && seen_in[1] > 0)
		distinct += seen_in[1] * seen_in[1] /
					(2 * seen_in[2] + seen_in[1] * share / (1 - share));
	return Max(distinct, 1);
}

static double
count_distinct(QbKey *key)
{
	const QbSample *sample = qb_sample_of(key->table);
	const uint32 *hashes = qb_sample_hashes(key);
	QbSighting *sightings = palloc(sample->count * sizeof(QbSighting));
	double distinct;

	for (int row = 0; row < sample->count; row++)
		sightings[row] = (QbSighting){hashes[row], sample->blocks[row]};
	distinct = qb_sample_distinct(sample, sightings, sample->count);
	pfree(sightings);
	return distinct;
}

double
qb_sample_key_distinct(QbKey *key)
{
	QbFact distinct = {0};

	if (key->distinct > 0)
		return key->distinct;
	if (!qb_memo_recall(key->table, QB_TOPIC_DISTINCT, key->fingerprint,
						&distinct))
	{
		distinct.figures[0] = count_distinct(key);
		qb_memo_note(key->table, QB_TOPIC_DISTINCT, key->fingerprint,
					 distinct);
	}
	key->distinct = distinct.figures[0];
	return key->distinct;
}

typedef struct Ranking
{
	const QbValues *values;
	SortSupportData support;
} Ranking;

static int
compare_rows(const void *a, const void *b, void *arg)
{
	Ranking *ranking = arg;
	const QbValues *values = ranking->values;
	int left = *(const int *) a;
	int right = *(const int *) b;

	return ApplySortComparator(values->datums[left], values->nulls[left],
							   values->datums[right], values->nulls[right],
							   &ranking->support);
}

const float *
qb_sample_ranks(QbKey *key)
{
	int count = qb_sample_of(key->table)->count;
	Ranking ranking = {.values = qb_sample_values(key)};
	int *rows;
	float *ranks;

	if (key->values->ranks != NULL)
		return key->values->ranks;

	ranking.support.ssup_cxt = CurrentMemoryContext;
	ranking.support.ssup_collation = exprCollation(key->expression);
	PrepareSortSupportFromOrderingOp(
		lookup_type_cache(key->type, TYPECACHE_LT_OPR)->lt_opr,
		&ranking.support);

	rows = palloc(count * sizeof(int));
	for (int row = 0; row < count; row++)
		rows[row] = row;
	qsort_arg(rows, count, sizeof(int), compare_rows, &ranking);

	ranks = palloc(count * sizeof(float));
	for (int i = 0; i < count; i++)
	{
		if (i > 0 && compare_rows(&rows[i - 1], &rows[i], &ranking) == 0)
			ranks[rows[i]] = ranks[rows[i - 1]];
		else
			ranks[rows[i]] = (float) i / (float) count;
	}
	pfree(rows);
	key->values->ranks = ranks;
	return ranks;
}
