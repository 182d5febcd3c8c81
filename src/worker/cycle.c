/*
 * cycle.c
 *	  One round of tuning a database.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "advise/advise.h"
#include "base/compat.h"
#include "base/progress.h"
#include "base/settings.h"
#include "build/reorder.h"
#include "worker/cycle.h"
#include "worker/ordering.h"
#include "worker/replan.h"
#include "worker/review.h"
#include "worker/trial.h"
#include "worker/upkeep.h"
#include "worker/watch.h"

/* After a rejection the advisor offers the next best, but not for ever. */
#define MAX_ROUNDS 3

/* A statement with this many calls is advised at least every so many naps. */
#define ROUTINE_CALLS 100
#define ROUTINE_NAPS 15

typedef struct Round
{
	TimestampTz changed_since;
	List *tried; /* ids that have had their turn in this cycle */
} Round;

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
	foreach_ptr(QbOptimization, optimization, cycle->registry->optimizations)
		if (optimization->state == QB_STATE_BUILDING ||
			optimization->state == QB_STATE_TRIAL)
			qb_task_run(cycle, postpone_interrupted, optimization);

	if (qb_task_run(cycle, sweep_files, NULL) != NULL)
		qb_task_wake_soon(cycle);
	if (!cycle->stopping)
		qb_task_sweep(cycle);
}

static void
replace_notes(QbRegistry *registry, List *tables, List *notes)
{
	MemoryContext previous = MemoryContextSwitchTo(registry->context);
	List *kept = NIL;

	foreach_ptr(QbNote, note, registry->notes)
		if (!list_member_oid(tables, note->relid))
			kept = lappend(kept, note);
	foreach_ptr(QbNote, note, notes)
	{
		QbNote *copy = palloc(sizeof(QbNote));

		*copy = *note;
		copy->text = pstrdup(note->text);
		kept = lappend(kept, copy);
	}
	registry->notes = kept;
	MemoryContextSwitchTo(previous);
}

static void
advise(QbCycle *cycle, void *arg)
{
	const Round *round = arg;
	QbRegistry *registry = cycle->registry;
	List *earlier = list_copy(registry->optimizations);
	List *tables = NIL;
	List *proposed = NIL;
	QbAdvice *advice;

	qb_progress_report("advising", InvalidOid, 0);
	qb_step_begin();
	advice =
		qb_advise_workload(registry, cycle->statements, round->changed_since,
						   qb_ordering_is_possible, &tables);
	foreach_ptr(QbOptimization, proposal, advice->proposals)
		proposed =
			lappend_int(proposed, qb_task_recommend(cycle, proposal)->id);

	foreach_ptr(QbOptimization, optimization, earlier)
		if (optimization->state == QB_STATE_RECOMMENDED &&
			optimization->kind <= QB_KIND_ORDERING &&
			(round->changed_since == 0 ||
			 list_member_oid(tables, optimization->relid)) &&
			!list_member_int(proposed, optimization->id))
			qb_registry_withdraw(registry, optimization);
	replace_notes(registry, tables, advice->notes);
	qb_step_commit();

	registry->last_advice = cycle->started_at;
	qb_registry_save(registry);
	qb_progress_stop_point("advised");
}

static bool
share_statement_or_table(const QbOptimization *a, const QbOptimization *b)
{
	return a->relid == b->relid || qb_task_share_statement(a, b);
}

/* Take the first optimization off the list, with all that are linked to it. */
static List *
take_group(List **optimizations,
		   bool (*linked)(const QbOptimization *, const QbOptimization *))
{
	List *group = list_make1(linitial(*optimizations));

	*optimizations = list_delete_first(*optimizations);
	for (int i = 0; i < list_length(group); i++)
	{
		ListCell *cell;

		foreach(cell, *optimizations)
		{
			if (!linked(list_nth(group, i), lfirst(cell)))
				continue;
			group = lappend(group, lfirst(cell));
			*optimizations = foreach_delete_current(*optimizations, cell);
		}
	}
	return group;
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

static void
try_recommendations(QbCycle *cycle, Round *round)
{
	List *candidates = NIL;
	List *chosen = NIL;

	foreach_ptr(QbOptimization, optimization, cycle->registry->optimizations)
		if (optimization->state == QB_STATE_RECOMMENDED &&
			optimization->kind != QB_KIND_PLAN &&
			!list_member_int(round->tried, optimization->id) &&
			qb_task_is_due(cycle, optimization))
			candidates = lappend(candidates, optimization);

	while (candidates != NIL)
	{
		List *group = take_group(&candidates, qb_task_share_statement);

		if (is_worth_building(cycle, group))
			chosen = list_concat(chosen, group);
	}
	foreach_ptr(QbOptimization, optimization, chosen)
		round->tried = lappend_int(round->tried, optimization->id);

	if (chosen != NIL)
	{
		qb_step_begin();
		cycle->free_bytes = qb_registry_free_bytes(cycle->registry);
		qb_step_commit();
	}
	while (chosen != NIL && !cycle->stopping)
		qb_task_run(cycle, try_set,
					take_group(&chosen, share_statement_or_table));
}

/* Is it well known, running as it always has, and waiting for nothing? */
static bool
is_routine(const QbCycle *cycle, const QbStatement *statement)
{
	if (statement->lifetime_calls < Max(ROUTINE_CALLS, 2 * qb_min_calls) ||
		statement->recent_ms * statement->calls > 2 * statement->total_ms)
		return false;
	foreach_ptr(QbOptimization, optimization, cycle->registry->optimizations)
		if ((optimization->state == QB_STATE_RECOMMENDED ||
			 optimization->state == QB_STATE_EXPIRED) &&
			qb_shapes_contain(&optimization->serves, statement->key.shape))
			return false;
	return true;
}

/*
 * More calls of a routine statement change the advice slowly, and the more so
 * the longer we have known it.
 */
static bool
has_news(QbCycle *cycle, TimestampTz since)
{
	foreach_ptr(QbStatement, statement, cycle->statements)
	{
		TimestampTz due =
			since + Min((since - statement->first_seen) / 4,
						(int64) ROUTINE_NAPS * qb_naptime_ms * 1000);

		if (statement->last_seen <= since)
			continue;
		if (due <= cycle->started_at || !is_routine(cycle, statement))
			return true;
		qb_task_wake_at(cycle, due);
	}
	return since == 0;
}

static void
advise_and_try(QbCycle *cycle, Round *round)
{

	for (int i = 0; i < MAX_ROUNDS && !cycle->stopping; i++)
	{
		QbFailure *failure = NULL;
		bool outdated = cycle->advise_since != DT_NOEND;

		round->changed_since = Min(round->changed_since, cycle->advise_since);
		cycle->advise_since = DT_NOEND;
		if (outdated || has_news(cycle, round->changed_since))
			failure = qb_task_run(cycle, advise, round);
		if (failure != NULL && cycle->asked)
			ereport(WARNING,
					errmsg("could not refresh the recommendations: %s",
						   failure->reason));
		if (cycle->may_change && !cycle->stopping)
			try_recommendations(cycle, round);
		if (cycle->advise_since == DT_NOEND)
			return;
		round->changed_since = DT_NOEND;
	}

	/* The next cycle takes it from here. */
	cycle->registry->last_advice =
		Min(cycle->registry->last_advice, cycle->advise_since);
	qb_task_wake_soon(cycle);
}

static void
improve_plans(QbCycle *cycle, Round *round)
{
	List *statements = qb_replan_select(cycle);

	if (statements == NIL)
		return;
	qb_replan_recommend_statistics(cycle, statements);
	if (!cycle->stopping)
		try_recommendations(cycle, round);
	qb_replan_tune(cycle, statements);
}

void
qb_cycle_run(QbCycle *cycle)
{
	Round round = {.changed_since =
					   cycle->asked ? 0 : cycle->registry->last_advice};

	qb_registry_keep_tracks(cycle->registry, cycle->statements);
	qb_upkeep_run(cycle);
	qb_watch_run(cycle);
	advise_and_try(cycle, &round);
	if (cycle->may_change && !cycle->stopping)
		improve_plans(cycle, &round);
	qb_watch_take_readings(cycle);
	qb_review_run(cycle);
	cycle->registry->last_cycle = GetCurrentTimestamp();
}
