/*
 * renew.c
 *	  Rebuilding an index that has bloated or decayed.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/itup.h"
#include "catalog/pg_index.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "base/settings.h"
#include "base/table.h"
#include "build/brakes.h"
#include "build/build.h"
#include "registry/mark.h"
#include "worker/leaves.h"
#include "worker/renew.h"

/* A btree this many times the size of its entries is bloated. */
#define BLOAT_RATIO 3.0
#define MIN_BLOAT_BYTES (32 * BLCKSZ)

/* Only a rebuild shows whether a BRIN has decayed, so ration them. */
#define BRIN_INTERVAL_US USECS_PER_HOUR

/* The most that a btree's entries take, packed tightly. */
static double
packed_bytes(const QbMark *mark)
{
	Oid index = mark->object.objectId;
	HeapTuple tuple = SearchSysCache1(INDEXRELID, ObjectIdGetDatum(index));
	Form_pg_index form;
	int width = sizeof(IndexTupleData);

	if (!HeapTupleIsValid(tuple))
		return 0;
	form = (Form_pg_index) GETSTRUCT(tuple);
	for (AttrNumber i = 1; i <= form->indnatts; i++)
	{
		int known = get_attavgwidth(mark->leaf, form->indkey.values[i - 1]);

		width +=
			known > 0 ? known : get_typavgwidth(get_atttype(index, i), -1);
	}
	ReleaseSysCache(tuple);
	return qb_table_catalog_rows(index) *
		   (MAXALIGN(width) + sizeof(ItemIdData));
}

static bool
is_worn(const QbCycle *cycle, const QbOptimization *optimization)
{
	List *marks = qb_mark_list_for(optimization);
	double packed = 0;

	if (optimization->kind == QB_KIND_BRIN)
		return cycle->asked || optimization->last_measured <
								   cycle->started_at - BRIN_INTERVAL_US;
	if (optimization->kind > QB_KIND_EXPRESSION)
		return false;

	foreach_ptr(QbMark, mark, marks)
		packed += packed_bytes(mark) * BLOAT_RATIO + MIN_BLOAT_BYTES;
	return (double) qb_mark_bytes(optimization) > packed;
}

static void
rebuild(QbCycle *cycle, void *optimization)
{
	qb_worker_set_deadline(qb_max_build_time_ms);
	qb_build_refresh(optimization);
	qb_worker_set_deadline(0);
}

static bool
renew(QbCycle *cycle, QbOptimization *optimization)
{

	bool wanted;

	qb_step_begin();
	wanted = is_worn(cycle, optimization) &&
			 qb_brakes_check(optimization->relid,
							 qb_mark_bytes(optimization)) == NULL;
	qb_step_commit();
	if (!wanted || !qb_task_is_due(cycle, optimization))
		return false;

	if (qb_task_run(cycle, rebuild, optimization) != NULL)
	{
		/* A change of state would publish the copy that was left. */

		qb_task_back_off(cycle, optimization);
		if (!qb_task_sweep(cycle))
			cycle->stopping = true;
		return false;
	}

	optimization->last_measured = GetCurrentTimestamp();
	qb_task_decide(cycle, optimization, QB_STATE_ACTIVE,
				   optimization->kind == QB_KIND_BRIN
					   ? "rebuilt, since its summaries had decayed"
					   : "rebuilt, since it was bloated");
	return true;
}

bool
qb_renew_if_worn(QbCycle *cycle, List *objects, List *used)
{
	bool renewed = false;

	foreach_ptr(QbOptimization, optimization, objects)
		if (cycle->may_change && !cycle->stopping &&
			list_member_int(used, optimization->id))
			renewed |= renew(cycle, optimization);
	return renewed;
}
