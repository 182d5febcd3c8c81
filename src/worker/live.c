/*
 * live.c
 *	  Judging by users' own executions what could not be replayed.
 *
 * The calls before and after publication ran at different times and under
 * different loads, so time alone is never held against an index: buffers have
 * to agree.  Far more buffers are enough, since one call that was held up
 * before publication can hide a loss of time.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "base/compat.h"
#include "base/settings.h"
#include "worker/live.h"
#include "worker/track.h"

/* As many as a statement's recent figures cover. */
#define CALLS_NEEDED 8

#define LOSS_RATIO 1.5
#define FAR_MORE_RATIO 10
#define FAR_MORE_BUFFERS 256

static void
remove_shape(QbShapes *shapes, uint64 shape)
{
	int kept = 0;

	for (int i = 0; i < shapes->count; i++)
		if (shapes->items[i] != shape)
			shapes->items[kept++] = shapes->items[i];
	shapes->count = kept;
}

static bool
may_ban(const QbCycle *cycle, const QbOptimization *optimization, uint64 shape)
{
	/* A plan rule is for one statement, and has no shields. */
	if (!QB_KIND_HAS_OBJECTS(optimization->kind))
		return true;
	return optimization->serves.count == 1 &&
		   qb_shapes_contain(&optimization->serves, shape) &&
		   cycle->may_change && !optimization->by_person;
}

static void
record_discredit(QbCycle *cycle, QbOptimization *optimization, uint64 shape,
				 const char *reason)
{
	qb_task_reconsider(cycle, optimization);
	if (may_ban(cycle, optimization, shape))
	{
		qb_task_record(cycle, optimization, QB_STATE_BANNED, reason);
		return;
	}
	remove_shape(&optimization->serves, shape);
	qb_task_record(cycle, optimization, QB_STATE_ACTIVE,
				   psprintf("%s a statement; %s",
							qb_shapes_contain(&optimization->shields, shape)
								? "shielded from"
								: "kept though it does not serve",
							reason));
}

/* They do nothing for this statement.  Ban those that have no other. */
static void
discredit(QbCycle *cycle, List *optimizations, uint64 shape,
		  const char *reason)
{
	qb_step_begin();
	foreach_ptr(QbOptimization, optimization, optimizations)
		record_discredit(cycle, optimization, shape, reason);
	qb_step_commit();
	qb_registry_save_changes(cycle->registry);
}

void
qb_live_shield(QbCycle *cycle, List *optimizations,
			   const QbStatement *statement, const char *reason)
{
	MemoryContext previous = MemoryContextSwitchTo(cycle->registry->context);

	foreach_ptr(QbOptimization, optimization, optimizations)
		if (QB_KIND_HAS_OBJECTS(optimization->kind))
			qb_shapes_add(&optimization->shields, statement->key.shape);
	MemoryContextSwitchTo(previous);
	discredit(cycle, optimizations, statement->key.shape, reason);
}

static bool
has_lost(const QbStatement *statement, const QbTrack *track, double live_ms)
{
	double buffers = statement->recent_buffers;

	return buffers >
			   track->checked_buffers * FAR_MORE_RATIO + FAR_MORE_BUFFERS ||
		   (buffers > track->checked_buffers * LOSS_RATIO &&
			live_ms > track->checked_ms * LOSS_RATIO);
}

static void
give_verdict(QbCycle *cycle, QbOptimization *optimization,
			 const QbStatement *statement, const QbTrack *track,
			 double live_ms)
{
	uint64 shape = statement->key.shape;
	char *figures = psprintf(
		"live executions went from %.3f ms and %.0f buffers to %.3f ms and "
		"%.0f buffers",
		track->checked_ms, track->checked_buffers, live_ms,
		statement->recent_buffers);

	if (has_lost(statement, track, live_ms))
		qb_live_shield(cycle, list_make1(optimization), statement,
					   psprintf("slower: %s", figures));
	else if (!qb_shapes_contain(&optimization->serves, shape))
		return;
	else if (live_ms <= track->checked_ms * (1 - qb_min_gain) ||
			 statement->recent_buffers <
				 track->checked_buffers * (1 - qb_min_gain))
	{
		bool is_first = optimization->after_ms == 0;

		optimization->before_ms =
			(is_first ? 0 : optimization->before_ms) + track->checked_ms;
		optimization->after_ms += live_ms;
		optimization->last_measured = GetCurrentTimestamp();
		qb_task_decide(cycle, optimization, QB_STATE_ACTIVE,
					   is_first ? psprintf("measured: %s", figures) : NULL);
	}
	else
		discredit(cycle, list_make1(optimization), shape,
				  psprintf("no clear gain: %s", figures));

	if (optimization->state == QB_STATE_BANNED)
		qb_task_drop(cycle, optimization);
}

/* Was it published just now, and does the statement's plan depend on it? */
static bool
is_concerned(const QbOptimization *optimization, const QbStatement *statement,
			 const QbTrack *track)
{
	QbQuestion question = {.statement = statement,
						   .before.hidden = list_make1_int(optimization->id),
						   .plan_only = true};
	QbComparison *found;

	if (optimization->state_since < track->checked_at - USECS_PER_MINUTE)
		return false;
	found = qb_task_compare(qb_compare_create(), &question);
	return !found->planned || found->differs;
}

bool
qb_live_judge(QbCycle *cycle, const QbStatement *statement, List *objects)
{
	QbTrack *track = qb_registry_track(cycle->registry, &statement->key);
	QbSpan span = qb_track_since(track, statement, track->checked_at);
	List *concerned = NIL;

	if (!qb_track_awaits_calls(track))
		return false;
	if (span.calls < CALLS_NEEDED)
		return true;

	foreach_ptr(QbOptimization, optimization, objects)
		if (is_concerned(optimization, statement, track))
			concerned = lappend(concerned, optimization);
	foreach_ptr(QbOptimization, optimization, concerned)
		give_verdict(cycle, optimization, statement, track, span.mean_ms);

	qb_track_check(track, statement, span.mean_ms);
	return true;
}
