/*
 * btree_size.c
 *	  How large a btree would be, freshly built.
 */
#include "postgres.h"

#include <math.h>

#include "access/detoast.h"
#include "access/nbtree.h"
#include "common/hashfn.h"
#include "utils/lsyscache.h"

#include "advise/btree_size.h"
#include "advise/candidate.h"
#include "advise/sample.h"
#include "base/compat.h"

#define ROWS_FOR_ROUGH_WIDTH 200

#define LEAF_SPACE                                                            \
	((BLCKSZ - SizeOfPageHeaderData - sizeof(BTPageOpaqueData)) *             \
	 BTREE_DEFAULT_FILLFACTOR / 100.0)

/* A build ends a list of equal entries at a tenth of a page. */
#define MAX_POSTING_BYTES (BLCKSZ / 10.0)

static List *
stored_values(const QbCandidate *candidate)
{
	List *values = NIL;

	foreach_ptr(QbColumn, column, candidate->columns)
		values = lappend(values, (void *) qb_sample_values(column->key));
	foreach_ptr(QbKey, key, candidate->included)
		values = lappend(values, (void *) qb_sample_values(key));
	return values;
}

/* The index tuple for one row of the sample, without its line pointer. */
static Size
tuple_bytes(List *stored, int row)
{
	Size data = 0;
	unsigned short flags = 0;

	foreach_ptr(QbValues, values, stored)
	{
		Size length = values->typlen;

		if (values->nulls[row])
		{
			flags = INDEX_NULL_MASK;
			continue;
		}
		if (values->typlen == -1)
		{
			length = toast_raw_datum_size(values->datums[row]);
			if (length - VARHDRSZ < VARATT_SHORT_MAX)
			{
				data += length - VARHDRSZ + VARHDRSZ_SHORT;
				continue;
			}
		}
		data = att_align_nominal(data, values->typalign) + length;
	}
	return MAXALIGN(IndexInfoFindDataOffset(flags) + data);
}

double
qb_btree_size_entry(const QbCandidate *candidate)
{
	int count = qb_sample_of(candidate->table)->count;
	int step = Max(count / ROWS_FOR_ROUGH_WIDTH, 1);
	List *stored = stored_values(candidate);
	double bytes = 0;
	int seen = 0;

	for (int row = 0; row < count; row += step, seen++)
		bytes += (double) tuple_bytes(stored, row);
	return bytes / Max(seen, 1) + sizeof(ItemIdData);
}

static bool
can_deduplicate(const QbCandidate *candidate)
{
	foreach_ptr(QbColumn, column, candidate->columns)
	{
		Oid type = get_opclass_input_type(column->opclass);
		Oid test = get_opfamily_proc(get_opclass_family(column->opclass), type,
									 type, BTEQUALIMAGE_PROC);

		if (!OidIsValid(test) ||
			!DatumGetBool(OidFunctionCall1Coll(test, column->collation,
											   ObjectIdGetDatum(type))))
			return false;
	}
	return candidate->included == NIL;
}

/* Distinct keys, counting each partition's apart. */
static double
distinct_keys(const QbCandidate *candidate, const bool *matches)
{
	const QbSample *sample = qb_sample_of(candidate->table);
	QbSighting *sightings = palloc(sample->count * sizeof(QbSighting));
	double distinct;
	int count = 0;

	for (int row = 0; row < sample->count; row++)
		sightings[row] =
			(QbSighting){sample->leaves[row], sample->blocks[row]};
	foreach_ptr(QbColumn, column, candidate->columns)
	{
		const uint32 *hashes = qb_sample_hashes(column->key);

		for (int row = 0; row < sample->count; row++)
			sightings[row].hash =
				hash_combine64(sightings[row].hash, hashes[row]);
	}
	for (int row = 0; row < sample->count; row++)
	{
		if (matches[row])
			sightings[count++] = sightings[row];
	}
	distinct = qb_sample_distinct(sample, sightings, count);
	pfree(sightings);
	return distinct;
}

/* Each key is stored once for each list of its rows' addresses. */
static double
deduplicated_bytes(double rows, double keys, double tuple)
{
	double lone_keys = keys * exp(1 - rows / keys);
	double addresses = (rows - lone_keys) * sizeof(ItemPointerData);
	double full_lists = addresses / Max(MAX_POSTING_BYTES - tuple, tuple);

	return Max(keys, keys / 2 + full_lists) * (tuple + sizeof(ItemIdData)) +
		   addresses + (keys - lone_keys) * MAXIMUM_ALIGNOF / 2.5;
}

void
qb_btree_size_index(QbCandidate *candidate)
{
	QbTable *table = candidate->table;
	const QbSample *sample = qb_sample_of(table);
	bool *matches = qb_sample_matches(
		table, list_concat_copy(candidate->predicate, candidate->guards));
	List *stored = stored_values(candidate);
	double tuple = 0;
	double rows;
	double bytes;
	int count = 0;

	for (int row = 0; row < sample->count; row++)
	{
		if (matches[row])
		{
			tuple += (double) tuple_bytes(stored, row);
			count++;
		}
	}
	tuple = count > 0 ? tuple / count : qb_btree_size_entry(candidate);
	candidate->row_share = Max(count, 0.5) / Max(sample->count, 1);
	rows = Max(sample->table_rows * candidate->row_share, 1);

	bytes = rows * (tuple + sizeof(ItemIdData));
	if (can_deduplicate(candidate))
		bytes = deduplicated_bytes(
			rows, Min(distinct_keys(candidate, matches), rows), tuple);
	pfree(matches);

	/* Each leaf page has a high key, and an entry in the level above. */
	candidate->bytes =
		BLCKSZ * (ceil(bytes / (LEAF_SPACE - 2 * Min(tuple, LEAF_SPACE / 4))) +
				  (candidate->guards ? 2 : 1) * list_length(table->leaves));
}
