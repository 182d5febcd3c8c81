/*
 * upkeep.c
 *	  Looking after active optimizations: their use, reach and end.
 */
#include "postgres.h"

#include "catalog/index.h"
#include "catalog/pg_class.h"
#include "pgstat.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "base/progress.h"
#include "base/settings.h"
#include "base/table.h"
#include "build/brakes.h"
#include "build/build.h"
#include "build/repack.h"
#include "registry/mark.h"
#include "worker/leaves.h"
#include "worker/links.h"
#include "worker/lock_room.h"
#include "worker/ordering.h"
#include "worker/redundant.h"
#include "worker/renew.h"
#include "worker/standby.h"
#include "worker/track.h"
#include "worker/upkeep.h"

/* A backend may sit on its scan counts for a minute. */
#define COUNTER_DELAY_US (2 * USECS_PER_MINUTE)

/* What a statement took before we changed anything. */
static double
untuned_ms(const QbOptimization *optimization, const QbTrack *track)
{
	const QbReading *first;

	if (optimization->serves.count == 1 || track->readings == NIL)
		return optimization->before_ms / optimization->serves.count;
	first = linitial(track->readings);
	return Min(optimization->before_ms,
			   first->total_ms / Max(first->calls, 1));
}

/*
 * Credit the calls since the last reading, shared among all that serve them.
 */
static void
count_savings(QbCycle *cycle, QbOptimization *optimization, List *served)
{
	foreach_ptr(QbStatement, statement, served)
	{
		QbTrack *track = qb_registry_track(cycle->registry, &statement->key);
		QbSpan span = qb_track_latest(track, statement);
		int sharers = 1;

		if (span.calls == 0 || track->readings == NIL ||
			optimization->after_ms == 0)
			continue;
		foreach_ptr(QbOptimization, other, qb_links_serving(cycle, statement))
			sharers +=
				other != optimization && other->state == QB_STATE_ACTIVE;
		optimization->saved_ms +=
			span.calls *
			Max(untuned_ms(optimization, track) - span.mean_ms, 0) / sharers;
	}
}

static int64
count_scans(const QbOptimization *optimization)
{
	int64 scans = 0;

	foreach_ptr(QbMark, mark, optimization->marks)
	{
		Oid index = mark->object.objectId;
		PgStat_StatTabEntry *counters = pgstat_fetch_stat_tabentry(index);

		if (counters != NULL)
			scans += counters->numscans;
		scans += qb_standby_index_scans(index);
	}
	return scans;
}

static TimestampTz
last_seen(List *statements)
{
	TimestampTz latest = 0;

	foreach_ptr(QbStatement, statement, statements)
		latest = Max(latest, statement->last_seen);
	return latest;
}

/* Move last_used on.  Needs a transaction. */
static void
note_use(const QbCycle *cycle, QbOptimization *optimization, List *served)
{
	optimization->last_used =
		Max(optimization->last_used, optimization->state_since);
	if (QB_KIND_IS_INDEX(optimization->kind) && pgstat_track_counts)
	{
		int64 scans = count_scans(optimization);

		/* A count that fell was reset, and may have hidden some use. */
		if (scans != optimization->scans_seen)
			optimization->last_used = cycle->started_at;
		optimization->scans_seen = scans;
	}
	else
		optimization->last_used =
			Max(optimization->last_used, last_seen(served));
}

static double
calls_since(QbCycle *cycle, List *statements, TimestampTz since)
{
	double calls = 0;

	foreach_ptr(QbStatement, statement, statements)
		if (statement->last_seen > since)
			calls += qb_track_since(
						 qb_registry_track(cycle->registry, &statement->key),
						 statement, since)
						 .calls;
	return calls;
}

/*
 * Has the planner given it up, for every known statement?  If so, *successor
 * is an index that one of its own statements now reads there, if any.
 */
static bool
is_abandoned(QbCycle *cycle, QbOptimization *optimization, List *served,
			 Oid *successor)
{
	QbComparer *comparer = qb_compare_create();
	List *statements = list_concat_unique_ptr(
		list_copy(served), qb_links_affected(cycle, list_make1(optimization)));

	foreach_ptr(QbStatement, statement, statements)
	{
		QbQuestion question = {.statement = statement, .plan_only = true};
		QbComparison *found = qb_task_compare(comparer, &question);

		if (list_member_int(found->after.optimizations, optimization->id))
			return false;
		if (!list_member_ptr(served, statement))
			continue;
		if (!found->planned)
			return false;

		qb_step_begin();
		foreach_oid(index, found->after.indexes)
			if (qb_table_root(IndexGetRelation(index, true)) ==
				optimization->relid)
				*successor = index;
		qb_step_commit();
	}
	return true;
}

static char *
describe_successor(Oid index)
{
	char *name;

	qb_step_begin();
	name = get_rel_name(index);
	qb_step_commit();
	return psprintf("its statements now use another index, %s",
					name ? name : "since dropped");
}

/* Retire an index that goes unscanned although its statements run. */
static bool
retire_if_unused(QbCycle *cycle, QbOptimization *optimization, List *served,
				 int64 keep_us)
{
	Oid successor = InvalidOid;

	if (calls_since(cycle, served, optimization->last_used) < qb_min_calls ||
		!qb_links_can_tell(cycle, optimization))
		return false;

	if (!is_abandoned(cycle, optimization, served, &successor))
	{
		/* Users' sessions may plan otherwise than a replay does. */
		if (last_seen(served) - optimization->last_used <
			Max(keep_us, COUNTER_DELAY_US))
			return false;
	}
	if (OidIsValid(successor))
		qb_task_retire(cycle, optimization, QB_STATE_SUPERSEDED,
					   describe_successor(successor));
	else
		qb_task_retire(cycle, optimization, QB_STATE_BANNED,
					   "unused: its statements run, but no longer scan it");
	qb_task_reconsider(cycle, optimization);
	return true;
}

static bool
retire_if_idle(QbCycle *cycle, QbOptimization *optimization, List *served)
{
	int keep_s = Max(optimization->keep_for_s, qb_expire_after_s);
	int64 keep_us = keep_s * USECS_PER_SEC;
	TimestampTz idle_since = Max(optimization->last_used, last_seen(served));

	/* Nothing can have used it while the server was down. */
	idle_since = Max(idle_since, PgStartTime);

	if (!qb_standby_usage_known())
	{
		qb_task_wake_soon(cycle);
		return false;
	}
	if (QB_KIND_IS_INDEX(optimization->kind) &&
		retire_if_unused(cycle, optimization, served, keep_us))
		return true;
	if (cycle->started_at < idle_since + keep_us)
	{
		qb_task_wake_at(cycle, idle_since + keep_us);
		return false;
	}

	foreach_ptr(QbStatement, statement, served)
		qb_registry_track(cycle->registry, &statement->key)->plans_tried_at =
			0;
	qb_task_retire(
		cycle, optimization, QB_STATE_EXPIRED,
		psprintf(
			"its statements have not run for %d s%s", keep_s,
			optimization->kind == QB_KIND_ORDERING
				? "; the rows stay in this order, but it is not maintained"
				: ""));
	return true;
}

/* The share of the table's leaves that lack it.  Needs a transaction. */
static double
missing_share(const QbOptimization *optimization)
{
	List *leaves = qb_table_leaves(optimization->relid);
	int pieces = optimization->overflow_definition != NULL ? 2 : 1;
	int wanted = 0;
	int present = 0;

	foreach_oid(leaf, leaves)
		if (qb_table_refusal(leaf) == NULL)
			wanted += pieces;
	foreach_ptr(QbMark, mark, optimization->marks)
		present += mark->is_valid && mark->state == QB_STATE_ACTIVE;
	return wanted > present ? 1 - (double) present / wanted : 0;
}

/* Give new partitions what their siblings have. */
static void
extend(QbCycle *cycle, void *arg)
{
	QbOptimization *optimization = arg;
	MemoryContext context = CurrentMemoryContext;
	char *obstacle = NULL;
	double share;
	int created;

	qb_step_begin();
	share = missing_share(optimization);
	if (share > 0)
		obstacle = qb_brakes_check(
			optimization->relid,
			(int64) (share * (double) optimization->estimated_bytes));
	if (share > 0 && obstacle == NULL)
		obstacle = qb_lock_room_check(cycle, optimization);
	qb_step_commit();
	if (share == 0 || obstacle != NULL)
		return;

	qb_worker_set_deadline(qb_max_build_time_ms);
	created = qb_build_create(optimization);
	qb_worker_set_deadline(0);
	MemoryContextSwitchTo(context);
	qb_progress_stop_point("extended");
	optimization->failed_attempts = 0;
	if (created > 0)
		qb_task_decide(cycle, optimization, QB_STATE_ACTIVE, NULL);
}

/*
 * An earlier release may have built what we now know to lose rows or to show
 * values.  That goes in any mode, and whoever asked for it.
 */
static bool
retire_if_unsafe(QbCycle *cycle, QbOptimization *optimization)
{
	const char *objection;

	qb_step_begin();
	objection = qb_build_objection(optimization);
	qb_step_commit();
	if (objection == NULL)
		return false;

	optimization->by_person = false;
	qb_task_retire(cycle, optimization, QB_STATE_EXPIRED,
				   psprintf("it is not safe to keep: %s", objection));
	qb_task_reconsider(cycle, optimization);
	return true;
}

static void
look_after(QbCycle *cycle, void *arg)
{
	QbOptimization *optimization = arg;
	List *served = qb_links_served(cycle, optimization);
	bool may_retire = cycle->may_change && !optimization->by_person;
	char *users_index = NULL;
	bool is_index = QB_KIND_IS_INDEX(optimization->kind);
	bool partitioned;
	bool repacking;
	bool met_lock = false;

	count_savings(cycle, optimization, served);
	if (retire_if_unsafe(cycle, optimization))
		return;

	qb_step_begin();
	note_use(cycle, optimization, served);
	partitioned =
		get_rel_relkind(optimization->relid) == RELKIND_PARTITIONED_TABLE;
	if (may_retire && is_index)
		users_index = qb_redundant_find(optimization, &met_lock);
	repacking = qb_repack_obstacle(optimization->relid) != NULL;
	qb_step_commit();

	if (met_lock)
		qb_task_wake_soon(cycle);

	/* Its working copy of our index looks like one of the user's. */
	if (repacking)
	{
		qb_task_wake_soon(cycle);
		return;
	}
	if (users_index != NULL)
	{
		qb_task_retire(cycle, optimization, QB_STATE_SUPERSEDED,
					   psprintf("your own index %s covers it", users_index));
		return;
	}
	if (!cycle->may_change ||
		(may_retire && retire_if_idle(cycle, optimization, served)))
		return;

	if (is_index)
		qb_renew_if_unwrapped(cycle, optimization);

	/* Creating a partition records no statement, so nothing else wakes us. */
	if (partitioned)
		qb_task_wake_soon(cycle);
	if (partitioned && QB_KIND_HAS_OBJECTS(optimization->kind) &&
		!cycle->stopping && qb_task_is_due(cycle, optimization) &&
		qb_task_run(cycle, extend, optimization) != NULL)
		qb_task_back_off(cycle, optimization);
}

static void
maintain_order(QbCycle *cycle, void *ordering)
{
	qb_ordering_maintain(cycle, ordering);
}

void
qb_upkeep_run(QbCycle *cycle)
{
	foreach_ptr(QbOptimization, optimization, cycle->registry->optimizations)
		if (optimization->state == QB_STATE_ACTIVE && !cycle->stopping)
			qb_task_run(cycle, look_after, optimization);

	/* After the indexes, with which a new partition's order is judged. */
	foreach_ptr(QbOptimization, optimization, cycle->registry->optimizations)
		if (optimization->state == QB_STATE_ACTIVE && !cycle->stopping &&
			optimization->kind == QB_KIND_ORDERING && cycle->may_change)
			qb_task_run(cycle, maintain_order, optimization);
}
