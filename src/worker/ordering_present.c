/*
 * ordering_present.c
 *	  What the statistics say of the order that a leaf has now.
 */
#include "postgres.h"

#include <math.h>

#include "access/htup_details.h"
#include "catalog/pg_index.h"
#include "catalog/pg_statistic.h"
#include "pgstat.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "base/compat.h"
#include "base/table.h"
#include "build/reorder.h"
#include "registry/mark.h"
#include "worker/ordering_present.h"

/* A leaf whose leading column is this well correlated is in order. */
#define ORDERED_CORRELATION 0.95

/* Unless one value is so common that any order would be. */
#define DOMINANT_SHARE 0.9

/* A scan that finds this many rows gains from their lying together. */
#define MANY_ROWS 10

/* A copy of them, or NULL. */
static HeapTuple
column_statistics(Oid relid, AttrNumber attnum)
{
	return SearchSysCacheCopy3(STATRELATTINH, ObjectIdGetDatum(relid),
							   Int16GetDatum(attnum), BoolGetDatum(false));
}

/* InvalidAttrNumber for an expression. */
static AttrNumber
leading_column(const QbOptimization *ordering, Oid leaf)
{
	IndexElem *first = linitial(qb_reorder_columns(ordering->definition));

	return first->name ? get_attnum(leaf, first->name) : InvalidAttrNumber;
}

/* Zero if there are no statistics of this kind. */
static double
first_number(HeapTuple statistics, int kind)
{
	AttStatsSlot slot;
	double number;

	if (!get_attstatsslot(&slot, statistics, kind, InvalidOid,
						  ATTSTATSSLOT_NUMBERS))
		return 0;
	number = slot.numbers[0];
	free_attstatsslot(&slot);
	return number;
}

/* By the last ANALYZE; false if that does not say. */
static bool
is_sorted(HeapTuple statistics)
{
	return HeapTupleIsValid(statistics) &&
		   fabs(first_number(statistics, STATISTIC_KIND_CORRELATION)) >=
			   ORDERED_CORRELATION;
}

static bool
is_sorted_and_varied(HeapTuple statistics)
{
	return is_sorted(statistics) &&
		   first_number(statistics, STATISTIC_KIND_MCV) < DOMINANT_SHARE;
}

/*
 * The statistics say nothing of how the other columns lie within a value of
 * the first that fills many pages.
 */
bool
qb_ordering_is_in_order(const QbOptimization *ordering, Oid leaf)
{
	HeapTuple statistics =
		column_statistics(leaf, leading_column(ordering, leaf));

	if (list_length(qb_reorder_columns(ordering->definition)) == 1)
		return is_sorted_and_varied(statistics);
	return is_sorted(statistics) &&
		   first_number(statistics, STATISTIC_KIND_MCV) *
				   (double) qb_table_bytes(leaf) <
			   QB_ORDERING_MIN_BYTES;
}

static bool
scans_find_many_rows(Oid index)
{
	PgStat_StatTabEntry *counters = pgstat_fetch_stat_tabentry(index);

	return counters != NULL && counters->numscans > 0 &&
		   counters->tuples_returned >= counters->numscans * MANY_ROWS;
}

/* Does one of the statements find many rows by this column of root? */
static bool
is_searched_by(List *statements, Oid root, AttrNumber attnum)
{
	foreach_ptr(QbStatement, statement, statements)
		foreach_ptr(QbPattern, pattern, statement->patterns)
			for (int i = 0; i < pattern->filter_count; i++)
				if (pattern->relid == root &&
					pattern->filters[i].attnum == attnum &&
					pattern->rows_kept >= pattern->calls * MANY_ROWS)
					return true;
	return false;
}

/*
 * A unique index is no evidence: it is there for its constraint, and nearly
 * every table is in the order of a serial key.
 */
static bool
relies_on_order(Oid part, const QbOptimization *ordering, List *statements)
{
	HeapTuple row = SearchSysCacheCopy1(INDEXRELID, ObjectIdGetDatum(part));
	Form_pg_index index;
	AttrNumber column;
	const char *name;

	if (!HeapTupleIsValid(row))
		return false;
	index = (Form_pg_index) GETSTRUCT(row);
	if (index->indisunique || !scans_find_many_rows(part) ||
		qb_mark_read(RelationRelationId, part) != NULL)
		return false;

	column = index->indkey.values[0];
	if (column == InvalidAttrNumber)
		return is_sorted_and_varied(column_statistics(part, 1));
	name = get_attname(index->indrelid, column, true);
	return name != NULL &&
		   column != leading_column(ordering, index->indrelid) &&
		   is_sorted_and_varied(column_statistics(index->indrelid, column)) &&
		   !is_searched_by(statements, ordering->relid,
						   get_attnum(ordering->relid, name));
}

const char *
qb_ordering_present_doubt(const QbOptimization *ordering, Oid leaf,
						  List *statements)
{
	foreach_oid(part, qb_table_parts(leaf))
	{
		const char *name = get_rel_name(part);

		if (name != NULL && relies_on_order(part, ordering, statements))
			return psprintf("index \"%s\" may depend on the present order of "
							"the rows, for scans that cannot be measured",
							name);
	}
	return NULL;
}
