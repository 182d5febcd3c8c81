/*
 * upkeep.c
 *	  What an index would have cost the writes that we have seen.
 */
#include "postgres.h"

#include "advise/candidate.h"
#include "advise/upkeep.h"
#include "base/compat.h"

/*
 * An update that stops being HOT adds an entry to every index, and leaves
 * dead ones for vacuum.  These figures include that later work.
 */
#define LOST_HOT_MS 0.04
#define LOST_HOT_MS_PER_INDEX 0.01

static Bitmapset *
columns_of(const QbCandidate *index)
{
	Bitmapset *columns = qb_model_columns_of((Node *) index->predicate);

	foreach_ptr(QbColumn, column, index->columns)
		columns = bms_add_members(columns, column->key->columns);
	foreach_ptr(QbKey, key, index->included)
		columns = bms_add_members(columns, key->columns);
	return columns;
}

static bool
could_be_hot(const QbTable *table, const QbWrite *write)
{
	foreach_ptr(QbCandidate, index, table->indexes)
	{
		if (bms_overlap(columns_of(index), write->updated_columns))
			return false;
	}
	return true;
}

void
qb_upkeep_charge(QbCandidate *candidate)
{
	const QbTable *table = candidate->table;
	double new_versions = 0;
	double lost_hot = 0;

	if (QB_IS_ORDERING(candidate))
		return;

	foreach_ptr(QbWrite, write, table->writes)
	{
		new_versions += write->rows_inserted;
		if (!could_be_hot(table, write))
			new_versions += write->rows_updated;
		else if (bms_overlap(columns_of(candidate), write->updated_columns))
			lost_hot += write->rows_updated;
	}

	/* Even a row that a predicate turns away has to be tested. */
	candidate->write_ms =
		new_versions * Max(candidate->row_share, 0.25) *
			candidate->entries_per_row *
			candidate->method->write_ms_per_entry +
		lost_hot * (LOST_HOT_MS +
					LOST_HOT_MS_PER_INDEX * (list_length(table->indexes) + 1));
	candidate->ends_hot_updates = lost_hot > 0;
}
