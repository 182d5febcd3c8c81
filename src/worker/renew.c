/*
 * renew.c
 *	  Rebuilding an index that has bloated or decayed, or is of an older make.
 */
#include "postgres.h"

#include "access/itup.h"
#include "access/relation.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "base/settings.h"
#include "base/table.h"
#include "build/brakes.h"
#include "build/build.h"
#include "registry/key_wrapper.h"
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
	Relation relation = qb_leaves_open_if_free(index);
	int width = sizeof(IndexTupleData);

	if (relation == NULL)
		return (double) qb_table_file_bytes(index);
	for (int i = 0; i < IndexRelationGetNumberOfAttributes(relation); i++)
	{
		int known =
			get_attavgwidth(mark->leaf, qb_key_wrapper_column(relation, i));

		width +=
			known > 0 ? known : get_typavgwidth(get_atttype(index, i + 1), -1);
	}
	relation_close(relation, AccessShareLock);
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
is_unwrapped(const QbCycle *cycle, const QbOptimization *optimization)
{
	foreach_ptr(QbMark, mark, qb_mark_list_for(optimization))
	{
		if (mark->is_valid && mark->state == QB_STATE_ACTIVE &&
			!qb_key_wrapper_is_on(mark->object.objectId))
			return true;
	}
	return false;
}

/* Returns whether the test held, and the index was rebuilt. */
static bool
renew(QbCycle *cycle, QbOptimization *optimization,
	  bool (*test)(const QbCycle *, const QbOptimization *))
{
	bool wanted;
	bool held_back;

	qb_step_begin();
	wanted = test(cycle, optimization);
	held_back = wanted && qb_brakes_check(optimization->relid,
										  qb_mark_bytes(optimization)) != NULL;
	qb_step_commit();
	if (held_back)
		qb_task_wake_soon(cycle);
	if (!wanted || held_back || !qb_task_is_due(cycle, optimization))
		return false;

	if (qb_task_run(cycle, rebuild, optimization) == NULL)
		return true;

	qb_task_back_off(cycle, optimization);
	qb_task_sweep(cycle);
	return false;
}

static bool
renew_worn(QbCycle *cycle, QbOptimization *optimization)
{
	if (!renew(cycle, optimization, is_worn))
		return false;
	optimization->last_measured = GetCurrentTimestamp();
	qb_task_decide(cycle, optimization, QB_STATE_ACTIVE,
				   optimization->kind == QB_KIND_BRIN
					   ? "rebuilt, since its summaries had decayed"
					   : "rebuilt, since it was bloated");
	return true;
}

void
qb_renew_if_unwrapped(QbCycle *cycle, QbOptimization *optimization)
{
	if (renew(cycle, optimization, is_unwrapped))
		qb_task_decide(cycle, optimization, QB_STATE_ACTIVE,
					   "rebuilt, so that schema tools cannot take it for one "
					   "of yours");
}

bool
qb_renew_if_worn(QbCycle *cycle, List *objects, List *used)
{
	bool renewed = false;

	foreach_ptr(QbOptimization, optimization, objects)
		if (cycle->may_change && !cycle->stopping &&
			list_member_int(used, optimization->id))
			renewed |= renew_worn(cycle, optimization);
	return renewed;
}
