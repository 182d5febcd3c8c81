/*
 * watch.c
 *	  Measuring again when a statement's live executions give cause to.
 *
 * Live figures only raise suspicion, which a busy machine does too.  The
 * statement is then replayed with and without our objects.  If that looks bad
 * they are all judged afresh, so nothing changes unless two separate
 * measurements agree.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "base/compat.h"
#include "base/progress.h"
#include "base/settings.h"
#include "worker/links.h"
#include "worker/live.h"
#include "worker/renew.h"
#include "worker/track.h"
#include "worker/trial.h"
#include "worker/watch.h"

/* A statement is suspect once its time or buffers have grown this much. */
#define DRIFT_RATIO 2.0
#define DRIFT_MS 0.5
#define DRIFT_BUFFERS 32

/* Each statement that keeps running is measured at least this often. */
#define RECHECK_INTERVAL_US USECS_PER_DAY

static bool
reads_more(const QbTrack *track, const QbStatement *statement)
{
	return track->checked_at != 0 &&
		   statement->recent_buffers >
			   track->checked_buffers * DRIFT_RATIO + DRIFT_BUFFERS;
}

/* Only from then on can its planning time count against an index. */
static bool
has_begun_to_recur(const QbTrack *track, const QbStatement *statement)
{
	return statement->lifetime_calls >= qb_min_calls &&
		   statement->lifetime_calls -
				   qb_track_latest(track, statement).calls <
			   qb_min_calls;
}

static bool
is_suspect(const QbCycle *cycle, const QbTrack *track,
		   const QbStatement *statement)
{
	uint64 outliers = qb_track_outliers(statement, track->checked_ms);

	return track->checked_at < cycle->started_at - RECHECK_INTERVAL_US ||
		   qb_track_latest(track, statement).mean_ms >
			   track->checked_ms * DRIFT_RATIO + DRIFT_MS ||
		   reads_more(track, statement) ||
		   has_begun_to_recur(track, statement) ||
		   (outliers != 0 && outliers != track->checked_exemplars);
}

/* Returns whether anything changed. */
static bool
act_on_verdict(QbCycle *cycle, QbVerdict *verdict)
{
	QbOptimization *optimization = verdict->optimization;

	optimization->last_measured = GetCurrentTimestamp();
	if (verdict->rejected)
		qb_task_retire(cycle, optimization, QB_STATE_BANNED,
					   psprintf("measured again: %s", verdict->reason));
	else if (verdict->shields.count > optimization->shields.count)
	{
		/* The statements' live means no longer tell what they once took. */
		if (verdict->serves.count >= optimization->serves.count)
			verdict->before_ms =
				Max(verdict->before_ms, optimization->before_ms);
		qb_step_begin();
		qb_trial_accept(cycle, verdict);
		qb_step_commit();
		qb_registry_save_changes(cycle->registry);
	}
	else
		return false;
	qb_task_reconsider(cycle, optimization);
	return true;
}

static void
judge_again(QbCycle *cycle, List *objects)
{
	QbJudgment *judgment = qb_judge(cycle, objects);
	bool changed = false;

	qb_progress_stop_point("judged_again");
	foreach_ptr(QbVerdict, verdict, judgment->verdicts)
		changed |= act_on_verdict(cycle, verdict);
	if (changed)
		qb_track_published(cycle, judgment->standings);
}

/* Is one of the indexes that it reads there for this statement's sake? */
static bool
expects_gain(const QbStatement *statement, const QbComparison *found,
			 List *objects)
{
	foreach_ptr(QbOptimization, optimization, objects)
		if (qb_shapes_contain(&optimization->serves, statement->key.shape) &&
			(optimization->kind == QB_KIND_STATISTICS ||
			 list_member_int(found->after.optimizations, optimization->id)))
			return true;
	return false;
}

static List *
list_ids(List *optimizations)
{
	List *ids = NIL;

	foreach_ptr(QbOptimization, optimization, optimizations)
		ids = lappend_int(ids, optimization->id);
	return ids;
}

static QbComparison *
compare_without(const QbStatement *statement, List *objects)
{
	QbQuestion question = {.statement = statement,
						   .before.hidden = list_ids(objects),
						   .min_gain = qb_min_gain};

	return qb_task_compare(qb_compare_create(), &question);
}

static bool
is_slow_to_plan(const QbStatement *statement, List *objects)
{
	QbLayout published = {0};

	return statement->calls >= qb_min_calls &&
		   qb_plan_time_slows(statement,
							  qb_task_plan_time(statement, &published,
												list_ids(objects), NIL),
							  true);
}

static bool
looks_bad(const QbStatement *statement, const QbComparison *found,
		  List *objects)
{
	if (found->loses || found->only_reads_more)
		return true;
	if (found->differs &&
		(!found->measured ||
		 found->after.ms <= found->before.ms * (1 - qb_min_gain / 4)))
		return false;
	return (found->measured && expects_gain(statement, found, objects)) ||
		   is_slow_to_plan(statement, objects);
}

static void
check(QbCycle *cycle, const QbStatement *statement, QbTrack *track,
	  List *objects)
{
	bool has_grown = reads_more(track, statement);
	double live_ms = qb_track_latest(track, statement).mean_ms;
	QbComparison *found = NULL;

	if (objects != NIL)
	{
		qb_progress_report("watching",
						   ((QbOptimization *) linitial(objects))->relid, 0);
		found = compare_without(statement, objects);
	}
	if (found != NULL && found->measured && has_grown &&
		qb_renew_if_worn(cycle, objects, found->after.optimizations))
		found = compare_without(statement, objects);

	if (cycle->stopping)
		return;
	if (found != NULL && looks_bad(statement, found, objects))
		judge_again(cycle, objects);

	/* Its plan settings, if it has any, are due for a check too. */
	if (has_grown || qb_links_plan_rule(cycle, statement) != NULL)
		track->plans_tried_at = 0;
	if (track->checked_at < cycle->started_at)
		qb_track_check(track, statement, live_ms);
}

static void
watch_statement(QbCycle *cycle, void *arg)
{
	const QbStatement *statement = arg;
	QbTrack *track = qb_registry_track(cycle->registry, &statement->key);
	List *objects = NIL;

	foreach_ptr(QbOptimization, optimization,
				qb_registry_around(cycle->registry, statement))
		if (optimization->state == QB_STATE_ACTIVE &&
			QB_KIND_HAS_OBJECTS(optimization->kind))
			objects = lappend(objects, optimization);

	/* It may have been measured already, for another statement's sake. */
	if (track->checked_at >= cycle->started_at ||
		qb_live_judge(cycle, statement, objects))
		return;

	if (is_suspect(cycle, track, statement))
		check(cycle, statement, track, objects);
	else
	{
		/* The recent figure takes some calls to forget the old layout. */
		track->checked_buffers =
			Min(track->checked_buffers, statement->recent_buffers);
	}
}

/* Is it on a table where we have changed something, or mean to? */
static bool
is_of_interest(const QbCycle *cycle, const QbStatement *statement)
{
	foreach_ptr(QbOptimization, optimization,
				qb_registry_around(cycle->registry, statement))
		if (optimization->state <= QB_STATE_ACTIVE)
			return true;
	return qb_registry_track(cycle->registry, &statement->key)
			   ->plans_tried_at != 0;
}

void
qb_watch_run(QbCycle *cycle)
{
	foreach_ptr(QbStatement, statement, cycle->statements)
	{
		QbTrack *track = qb_registry_track(cycle->registry, &statement->key);

		if (cycle->stopping)
			break;
		if (qb_track_latest(track, statement).calls > 0 &&
			is_of_interest(cycle, statement))
			qb_task_run(cycle, watch_statement, statement);
	}
}

void
qb_watch_take_readings(QbCycle *cycle)
{
	foreach_ptr(QbStatement, statement, cycle->statements)
		if (is_of_interest(cycle, statement))
			qb_track_read(cycle, statement);
}
