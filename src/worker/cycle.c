/*
 * cycle.c
 *	  One round of tuning a database.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "base/compat.h"
#include "base/progress.h"
#include "base/settings.h"
#include "base/table.h"
#include "build/reorder.h"
#include "worker/cycle.h"
#include "worker/failure.h"
#include "worker/links.h"
#include "worker/lock_room.h"
#include "worker/ordering.h"
#include "worker/recommend.h"
#include "worker/replan.h"
#include "worker/review.h"
#include "worker/trial.h"
#include "worker/upkeep.h"
#include "worker/watch.h"

/* After a rejection the advisor offers the next best, but not for ever. */
#define MAX_ROUNDS 3

static void
sweep_files(QbCycle *cycle, void *arg)
{
	qb_reorder_sweep();
}

static void
postpone_interrupted(QbCycle *cycle, void *arg)
{
	QbOptimization *optimization = arg;

	if (optimization->kind != QB_KIND_ORDERING ||
		!qb_ordering_recover(cycle, optimization))
		qb_trial_postpone(cycle, optimization,
						  "the worker was interrupted before its verdict");
}

void
qb_cycle_recover(QbCycle *cycle)
{
	/* Anything that follows may wait long for other transactions. */
	if (qb_mode != QB_MODE_OFF && !qb_paused)
		qb_failure_run(cycle);

	foreach_ptr(QbOptimization, optimization, cycle->registry->optimizations)
		if (optimization->state == QB_STATE_BUILDING ||
			optimization->state == QB_STATE_TRIAL)
			qb_task_run(cycle, postpone_interrupted, optimization);

	if (qb_task_run(cycle, sweep_files, NULL) != NULL)
		qb_task_wake_soon(cycle);
	if (!cycle->stopping)
		qb_task_sweep(cycle);
}

/*
 * Divide the optimizations into lists, so that two for the same statement are
 * in one list, and with by_table also two on the same table.
 */
static List *
divide(const QbCycle *cycle, List *optimizations, bool by_table)
{
	QbMultimap *left = qb_multimap_create();
	List *groups = NIL;

	foreach_ptr(QbOptimization, optimization, optimizations)
		qb_multimap_add(left, optimization->id, optimization);

	foreach_ptr(QbOptimization, first, optimizations)
	{
		List *reached = list_make1(first);
		List *group = NIL;

		for (int i = 0; i < list_length(reached); i++)
		{
			QbOptimization *next = list_nth(reached, i);

			if (qb_multimap_get(left, next->id) == NIL)
				continue;
			qb_multimap_remove(left, next->id, next);
			group = lappend(group, next);
			if (by_table)
				reached =
					list_concat(reached, qb_registry_on_table(cycle->registry,
															  next->relid));
			reached = list_concat(reached, qb_links_companions(cycle, next));
		}
		if (group != NIL)
			groups = lappend(groups, group);
	}
	return groups;
}

/* Has the lack of these cost more time than it will take to build them? */
static bool
is_worth_building(QbCycle *cycle, List *group)
{
	double wasted_ms = 0;
	double build_ms = 0;

	foreach_ptr(QbOptimization, optimization, group)
	{
		wasted_ms += optimization->wasted_ms;
		build_ms += optimization->estimated_build_ms;
	}
	if (cycle->asked || wasted_ms > build_ms)
		return true;

	foreach_ptr(QbOptimization, optimization, group)
		qb_task_note_wait(cycle, optimization,
						  psprintf("its statements have wasted %.0f ms so "
								   "far, and building takes about %.0f ms",
								   wasted_ms, build_ms));
	return false;
}

static void
try_set(QbCycle *cycle, void *set)
{
	qb_trial_run(cycle, set);
}

/* tried holds, by id, those that have had their turn in this cycle. */
static void
try_recommendations(QbCycle *cycle, QbMultimap *tried)
{
	List *candidates = NIL;
	List *chosen = NIL;

	foreach_ptr(QbOptimization, optimization, cycle->registry->optimizations)
		if (optimization->state == QB_STATE_RECOMMENDED &&
			optimization->kind != QB_KIND_PLAN &&
			qb_multimap_get(tried, optimization->id) == NIL &&
			qb_task_is_due(cycle, optimization))
			candidates = lappend(candidates, optimization);

	foreach_ptr(List, group, divide(cycle, candidates, false))
		if (is_worth_building(cycle, group))
			chosen = list_concat(chosen, group);
	foreach_ptr(QbOptimization, optimization, chosen)
		qb_multimap_add(tried, optimization->id, optimization);

	if (chosen != NIL)
	{
		qb_step_begin();
		cycle->free_bytes =
			qb_settings_storage_budget(qb_table_database_bytes()) -
			qb_registry_used_bytes(cycle->registry);
		qb_step_commit();
	}
	foreach_ptr(List, set, divide(cycle, chosen, true))
		if (!cycle->stopping)
			qb_task_run(cycle, try_set, set);
}

static void
advise_and_try(QbCycle *cycle, QbMultimap *tried)
{
	for (int i = 0; i < MAX_ROUNDS && !cycle->stopping; i++)
	{
		cycle->advice_is_outdated = false;
		qb_recommend_refresh(cycle, cycle->asked && i == 0);
		if (cycle->may_change && !cycle->stopping)
			try_recommendations(cycle, tried);
		if (!cycle->advice_is_outdated)
			return;
	}

	/* The next cycle takes it from here. */
	qb_task_wake_soon(cycle);
}

static void
improve_plans(QbCycle *cycle, QbMultimap *tried)
{
	List *statements = qb_replan_select(cycle);

	if (statements == NIL)
		return;
	qb_replan_recommend_statistics(cycle, statements);
	if (!cycle->stopping)
		try_recommendations(cycle, tried);
	qb_replan_tune(cycle, statements);
}

void
qb_cycle_run(QbCycle *cycle)
{
	QbMultimap *tried = qb_multimap_create();

	qb_registry_keep_tracks(cycle->registry, cycle->statements);
	qb_upkeep_run(cycle);
	qb_lock_room_restore(cycle);
	qb_watch_run(cycle);
	advise_and_try(cycle, tried);
	if (cycle->may_change && !cycle->stopping)
		improve_plans(cycle, tried);
	qb_watch_take_readings(cycle);
	qb_review_run(cycle);
	cycle->registry->last_cycle = GetCurrentTimestamp();
}
