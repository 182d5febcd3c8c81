/*
 * trial.c
 *	  Building a set of recommendations, and keeping what helps.
 *
 * The intent is saved first, then the indexes are built hidden.  Orderings
 * come next, since an index and an ordering may each be useless without the
 * other.  All verdicts are published in one transaction.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "base/compat.h"
#include "base/progress.h"
#include "base/settings.h"
#include "base/table.h"
#include "build/brakes.h"
#include "build/build.h"
#include "registry/mark.h"
#include "worker/links.h"
#include "worker/lock_room.h"
#include "worker/ordering.h"
#include "worker/track.h"
#include "worker/trial.h"

#define OVER_BUDGET "it does not fit in query_booster.storage_budget"

typedef struct Trial
{
	List *built;	  /* QbOptimization: hidden, awaiting a verdict */
	List *incomplete; /* of those, the ones whose companions had to wait */
} Trial;

void
qb_trial_postpone(QbCycle *cycle, QbOptimization *optimization,
				  const char *cause)
{
	if (cycle->stopping)
		qb_task_wake_soon(cycle);
	else
		qb_task_back_off(cycle, optimization);
	optimization->by_person = false;
	qb_task_retire(cycle, optimization, QB_STATE_RECOMMENDED,
				   psprintf("will be tried again: %s", cause));
}

void
qb_trial_accept(QbCycle *cycle, const QbVerdict *verdict)
{
	QbOptimization *optimization = verdict->optimization;
	MemoryContext previous = MemoryContextSwitchTo(cycle->registry->context);

	if (verdict->serves.count > 0)
		optimization->serves = qb_shapes_copy(&verdict->serves);
	optimization->shields = qb_shapes_copy(&verdict->shields);
	optimization->before_ms = verdict->before_ms;
	optimization->after_ms = verdict->after_ms;
	if (verdict->plan_after != NULL)
	{
		optimization->plan_before = pstrdup(verdict->plan_before);
		optimization->plan_after = pstrdup(verdict->plan_after);
	}
	MemoryContextSwitchTo(previous);

	optimization->last_measured = GetCurrentTimestamp();
	if (optimization->state != QB_STATE_ACTIVE)
	{
		optimization->last_used = optimization->last_measured;
		optimization->scans_seen = 0;
		optimization->failed_attempts = 0;
		optimization->retry_at = 0;
	}
	qb_task_record(cycle, optimization, QB_STATE_ACTIVE, verdict->reason);

	/* The next cycle works out when it will expire. */
	qb_task_wake_soon(cycle);
}

/* Record one verdict.  Returns the optimizations that are to be dropped. */
static List *
record_verdict(QbCycle *cycle, const Trial *trial, const QbVerdict *verdict)
{
	QbOptimization *optimization = verdict->optimization;
	List *losers = NIL;

	if (verdict->rejected && list_member_ptr(trial->incomplete, optimization))
	{
		qb_task_back_off(cycle, optimization);
		qb_task_record(cycle, optimization, QB_STATE_RECOMMENDED,
					   "will be tried again: it did not help without the rest "
					   "of its set, which had to wait");
		return list_make1(optimization);
	}

	if (verdict->rejected || verdict->shields.count > 0)
		qb_task_reconsider(cycle, optimization);
	if (verdict->rejected)
	{
		qb_task_record(cycle, optimization, QB_STATE_BANNED, verdict->reason);
		return list_make1(optimization);
	}

	qb_trial_accept(cycle, verdict);
	foreach_int(id, verdict->replaces)
	{
		QbOptimization *old = qb_registry_find(cycle->registry, id);

		if (old->state != QB_STATE_ACTIVE)
			continue;
		qb_task_record(
			cycle, old, QB_STATE_SUPERSEDED,
			psprintf("optimization %d does its work", optimization->id));
		losers = lappend(losers, old);
	}
	return losers;
}

static void
judge_and_publish(QbCycle *cycle, void *arg)
{
	Trial *trial = arg;
	QbJudgment *judgment;
	List *losers = NIL;

	qb_worker_set_deadline(qb_max_build_time_ms);
	qb_progress_stop_point("trial");
	judgment = qb_judge(cycle, trial->built);
	qb_worker_set_deadline(0);
	qb_progress_stop_point("judged");

	qb_step_begin();
	foreach_ptr(QbVerdict, verdict, judgment->verdicts)
		losers = list_concat(losers, record_verdict(cycle, trial, verdict));
	qb_step_commit();
	trial->built = NIL;
	qb_progress_stop_point("published");

	qb_track_published(cycle, judgment->standings);
	qb_registry_save_changes(cycle->registry);
	foreach_ptr(QbOptimization, loser, losers)
		qb_task_drop(cycle, loser);
}

/* The advisor keeps to the budget by estimates; sizes on disk have the say. */
static bool
fits_budget(const QbCycle *cycle, const QbOptimization *optimization,
			int64 bytes)
{
	return optimization->by_person || bytes <= Max(cycle->free_bytes, 0);
}

static void
build(QbCycle *cycle, void *arg)
{
	QbOptimization *optimization = arg;
	const char *obstacle;
	int64 bytes;
	bool fits;

	qb_step_begin();
	obstacle = qb_table_refusal(optimization->relid);
	if (obstacle == NULL)
		obstacle = qb_brakes_check(optimization->relid,
								   optimization->estimated_bytes);
	if (obstacle == NULL &&
		!fits_budget(cycle, optimization, optimization->estimated_bytes))
		obstacle = OVER_BUDGET;
	if (obstacle == NULL)
		obstacle = qb_lock_room_check(cycle, optimization);
	qb_step_commit();
	if (obstacle != NULL)
	{
		qb_task_note_wait(cycle, optimization, obstacle);
		qb_task_wake_soon(cycle);
		return;
	}

	qb_task_decide(cycle, optimization, QB_STATE_BUILDING,
				   pstrdup(optimization->reason));
	qb_progress_stop_point("intent");
	qb_progress_report("building", optimization->relid, 0);
	qb_worker_set_deadline(qb_max_build_time_ms);
	qb_build_create(optimization);
	qb_worker_set_deadline(0);
	qb_progress_stop_point("built");

	qb_step_begin();
	bytes = qb_mark_bytes(optimization);
	fits = fits_budget(cycle, optimization, bytes);
	qb_step_commit();
	if (!fits)
	{
		qb_trial_postpone(cycle, optimization, OVER_BUDGET);
		return;
	}
	cycle->free_bytes -= bytes;
	qb_task_decide(cycle, optimization, QB_STATE_TRIAL,
				   "built, and hidden until it has been measured");
}

/* Returns whether the optimization now awaits its verdict. */
static bool
try_to_build(QbCycle *cycle, QbOptimization *optimization)
{
	QbFailure *failure = qb_task_run(cycle, build, optimization);

	if (failure != NULL)
		qb_trial_postpone(cycle, optimization, failure->reason);
	return optimization->state == QB_STATE_TRIAL;
}

/* Is something that is meant to go with it, up to this kind, not there yet? */
static bool
lacks_companion(const QbCycle *cycle, const QbOptimization *optimization,
				QbKind last_kind)
{
	foreach_ptr(QbOptimization, other,
				qb_links_companions(cycle, optimization))
		if (other->state == QB_STATE_RECOMMENDED && other->kind <= last_kind)
			return !optimization->by_person;
	return false;
}

void
qb_trial_run(QbCycle *cycle, List *optimizations)
{
	Trial trial = {0};
	const char *cause = "the worker was told to stop";

	foreach_ptr(QbOptimization, optimization, optimizations)
	{
		if (cycle->stopping || optimization->kind == QB_KIND_ORDERING)
			continue;
		if (try_to_build(cycle, optimization))
			trial.built = lappend(trial.built, optimization);
	}

	foreach_ptr(QbOptimization, optimization, optimizations)
	{
		if (cycle->stopping || optimization->kind != QB_KIND_ORDERING)
			continue;
		if (!lacks_companion(cycle, optimization, QB_KIND_ORDERING - 1))
			qb_ordering_try(cycle, optimization, trial.built);
	}

	foreach_ptr(QbOptimization, optimization, trial.built)
		if (lacks_companion(cycle, optimization, QB_KIND_ORDERING))
			trial.incomplete = lappend(trial.incomplete, optimization);

	if (trial.built != NIL && !cycle->stopping)
	{
		QbFailure *failure = qb_task_run(cycle, judge_and_publish, &trial);

		if (failure != NULL)
			cause = failure->reason;
	}
	foreach_ptr(QbOptimization, optimization, trial.built)
		qb_trial_postpone(cycle, optimization, cause);
}
