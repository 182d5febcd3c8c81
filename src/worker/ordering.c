/*
 * ordering.c
 *	  Putting a table in order, leaf by leaf, and keeping it so.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "base/progress.h"
#include "base/settings.h"
#include "base/table.h"
#include "build/brakes.h"
#include "worker/leaves.h"
#include "worker/links.h"
#include "worker/ordering.h"
#include "worker/ordering_files.h"
#include "worker/ordering_gain.h"
#include "worker/ordering_judge.h"
#include "worker/ordering_present.h"
#include "worker/track.h"
#include "worker/trial.h"

/* The share of its rows that must change before a leaf is looked at again. */
#define DECAY_SHARE 0.1

/* Tries after which a loss in time alone is believed. */
#define MAX_DOUBTS 2

/* A slow reader or standby that holds up a few leaves will hold up all. */
#define MAX_WASTED_MS 20000

/* One go over a table's leaves. */
typedef struct Pass
{
	QbOptimization *ordering;
	List *companions;
	MemoryContext context;
	Oid leaf;		   /* the one in hand */
	List *tables_read; /* by its statements; NIL until needed */

	int reordered;
	QbVerdict verdict; /* over the leaves that were reordered */
	char *objection;   /* why a leaf never will be */
	char *shortfall;   /* why not at this rate of calls */
	char *obstacle;	   /* why one has to wait */
	char *doubt;	   /* likewise, until someone changes something */
	long wasted_ms;	   /* on leaves that then had to wait */
} Pass;

bool
qb_ordering_is_possible(Oid leaf)
{
	const QbCycle *cycle = qb_leaves_cycle();

	if (qb_reorder_refusal(leaf) != NULL || !qb_leaves_is_quiet(leaf))
		return false;

	/* A doubt is first left for the trial to find, so that it gets a record.
	 */
	foreach_ptr(QbOptimization, other,
				qb_registry_on_table(cycle->registry, qb_table_root(leaf)))
		if (qb_ordering_is_set_aside(other) &&
			qb_ordering_doubt(cycle, other, leaf) != NULL)
			return false;
	return true;
}

/* Two orderings that a person applied must not take turns on a leaf. */
static bool
is_kept_by_another(const QbCycle *cycle, const QbLeafHistory *leaf)
{
	const QbOptimization *other =
		qb_registry_find(cycle->registry, leaf->ordering_id);

	return other != NULL && other->state == QB_STATE_ACTIVE;
}

/*
 * Has the disorder of a leaf cost its statements what a rewrite would?  Each
 * call is taken to lose the measured gain times the share of rows changed.
 */
static bool
decay_pays(QbCycle *cycle, const QbOptimization *ordering,
		   const QbLeafHistory *leaf, double changed_share)
{
	double gain_ms = (ordering->before_ms - ordering->after_ms) /
					 Max(ordering->serves.count, 1);
	List *served = qb_links_served(cycle, ordering);
	double calls = 0;

	foreach_ptr(QbStatement, statement, served)
		calls +=
			qb_track_since(qb_registry_track(cycle->registry, &statement->key),
						   statement, leaf->verdict_at)
				.calls;
	return calls * gain_ms * Min(changed_share, 1) >
		   ordering->estimated_build_ms;
}

static bool
needs_order(QbCycle *cycle, const QbOptimization *ordering, Oid relid)
{
	const QbLeafHistory *leaf = qb_leaves_get(relid);
	double changed_share;

	if (qb_table_bytes(relid) < QB_ORDERING_MIN_BYTES)
		return false;
	if (ordering->state != QB_STATE_ACTIVE)
		return true;
	if (leaf->ordering_id != ordering->id)
		return !is_kept_by_another(cycle, leaf) &&
			   !qb_ordering_is_in_order(ordering, relid);

	/* The server's counters start again after a crash. */
	changed_share = (double) (leaf->writes >= leaf->writes_at_verdict
								  ? leaf->writes - leaf->writes_at_verdict
								  : leaf->writes) /
					Max(qb_table_catalog_rows(relid), 1);
	return changed_share >= DECAY_SHARE &&
		   !qb_ordering_is_in_order(ordering, relid) &&
		   (cycle->asked || decay_pays(cycle, ordering, leaf, changed_share));
}

/* Does some exemplar's plan come to the leaf, so that a gain could show? */
static bool
is_read(const QbCycle *cycle, Pass *pass)
{
	List *served;

	if (pass->leaf == pass->ordering->relid ||
		(pass->ordering->by_person &&
		 pass->ordering->state != QB_STATE_ACTIVE))
		return true;
	if (pass->tables_read != NIL)
		return list_member_oid(pass->tables_read, pass->leaf);

	served = qb_links_served(cycle, pass->ordering);
	foreach_ptr(QbStatement, statement, served)
	{
		foreach_ptr(QbExemplar, exemplar, statement->exemplars)
		{
			PlannedStmt *plan = qb_replay_plan(
				qb_replay_prepare(statement, exemplar), &(QbLayout){0});
			MemoryContext previous = MemoryContextSwitchTo(pass->context);

			if (plan != NULL)
				pass->tables_read = list_concat_unique_oid(pass->tables_read,
														   plan->relationOids);
			MemoryContextSwitchTo(previous);
		}
	}
	return list_member_oid(pass->tables_read, pass->leaf);
}

/* Once its doubts are gone, the advisor says what it is still wanted for. */
static bool
is_left_to_advisor(const QbOptimization *ordering)
{
	return qb_ordering_is_set_aside(ordering) && !ordering->by_person;
}

/* Is the leaf in hand to be rewritten now?  If not, the pass learns why. */
static bool
is_ready(QbCycle *cycle, Pass *pass)
{
	const char *cause;

	if (!needs_order(cycle, pass->ordering, pass->leaf))
		return false;

	cause = qb_ordering_doubt(cycle, pass->ordering, pass->leaf);
	if (cause != NULL)
	{
		pass->doubt = MemoryContextStrdup(pass->context, cause);
		return false;
	}
	if (is_left_to_advisor(pass->ordering) || !is_read(cycle, pass))
		return false;

	cause = qb_reorder_refusal(pass->leaf);
	if (cause == NULL)
		cause = qb_table_refusal(pass->ordering->relid);
	if (cause == NULL && !qb_leaves_is_quiet(pass->leaf))
		cause = "the table is being written to";
	if (cause == NULL)
		cause = qb_brakes_check_copy(pass->leaf);
	if (cause == NULL)
		cause = qb_ordering_standby_obstacle(pass->leaf);
	if (cause != NULL)
		pass->obstacle = MemoryContextStrdup(pass->context, cause);
	return cause == NULL;
}

static void
note_success(Pass *pass, const QbOrderingJudge *judge)
{
	MemoryContext previous = MemoryContextSwitchTo(pass->context);

	pass->reordered++;
	pass->verdict.before_ms += judge->before_ms;
	pass->verdict.after_ms += judge->after_ms;
	for (int i = 0; i < judge->serves.count; i++)
		qb_shapes_add(&pass->verdict.serves, judge->serves.items[i]);
	MemoryContextSwitchTo(previous);
}

static void
order_leaf(QbCycle *cycle, void *arg)
{
	Pass *pass = arg;
	QbOptimization *ordering = pass->ordering;
	MemoryContext context = CurrentMemoryContext;
	TimestampTz now = GetCurrentTimestamp();
	TimestampTz window_end = qb_settings_maintenance_window_end(now);
	QbOrderingJudge *judge;
	QbReorderResult result;
	char *reason = NULL;
	bool ready;

	qb_step_begin();
	ready = is_ready(cycle, pass);
	qb_step_commit();
	if (!ready)
		return;

	if (ordering->state == QB_STATE_RECOMMENDED)
		qb_task_decide(cycle, ordering, QB_STATE_BUILDING,
					   pstrdup(ordering->reason));
	judge = qb_ordering_judge_create(cycle, ordering, pass->companions);
	qb_worker_set_may_block(window_end);
	qb_worker_set_deadline(qb_max_build_time_ms);
	result = qb_reorder_leaf(pass->leaf, ordering->definition,
							 window_end > now, &judge->callbacks, &reason);
	qb_worker_set_deadline(0);
	qb_worker_set_may_block(0);
	MemoryContextSwitchTo(context);

	if (result == QB_REORDER_REJECTED && judge->doubt != NULL)
	{
		result = QB_REORDER_IN_DOUBT;
		reason = pstrdup(judge->doubt);
	}
	if (result == QB_REORDER_REJECTED && judge->in_doubt &&
		ordering->failed_attempts < MAX_DOUBTS)
	{
		result = QB_REORDER_BUSY;
		reason = judge->objection;
	}
	if (result == QB_REORDER_BUSY || result == QB_REORDER_IN_DOUBT)
	{
		pass->wasted_ms +=
			TimestampDifferenceMilliseconds(now, GetCurrentTimestamp());
		pass->obstacle = MemoryContextStrdup(pass->context, reason);
		if (ordering->state == QB_STATE_ACTIVE)
			qb_task_back_off(cycle, ordering);
		return;
	}
	if (result == QB_REORDER_DONE)
		note_success(pass, judge);
	else if (judge->lacks_calls)
		pass->shortfall = MemoryContextStrdup(pass->context, judge->objection);
	else
		pass->objection = MemoryContextStrdup(
			pass->context, judge->objection ? judge->objection : reason);

	/* Readers that queued behind the commit may have had us cancelled. */
	HOLD_CANCEL_INTERRUPTS();
	qb_step_begin();
	qb_leaves_note_verdict(pass->leaf, ordering->id);
	qb_step_commit();
	qb_leaves_save();
	RESUME_CANCEL_INTERRUPTS();
}

/* Make the ordering active, or add to its figures if it is. */
static void
publish(QbCycle *cycle, void *arg)
{
	Pass *pass = arg;
	QbOptimization *ordering = pass->ordering;
	QbVerdict *verdict = &pass->verdict;

	verdict->optimization = ordering;
	verdict->reason = psprintf(
		"measured: reordering %d %s took the scans of %d %s from %.3f ms to "
		"%.3f ms",
		pass->reordered, pass->reordered == 1 ? "table" : "tables",
		verdict->serves.count,
		verdict->serves.count == 1 ? "statement" : "statements",
		verdict->before_ms, verdict->after_ms);
	if (ordering->state == QB_STATE_ACTIVE)
	{
		for (int i = 0; i < ordering->serves.count; i++)
			qb_shapes_add(&verdict->serves, ordering->serves.items[i]);
		verdict->before_ms = Max(verdict->before_ms, ordering->before_ms);
		verdict->after_ms = Max(verdict->after_ms, ordering->after_ms);
		ordering->failed_attempts = 0;
	}
	else
		ordering->retry_at = 0;

	/* The rows have moved, and not even a cancellation may lose that. */
	HOLD_CANCEL_INTERRUPTS();
	qb_step_begin();
	qb_trial_accept(cycle, verdict);
	qb_step_commit();
	qb_registry_save_changes(cycle->registry);
	qb_ordering_files_forget(ordering->id);
	RESUME_CANCEL_INTERRUPTS();
}

static Pass *
go_over_leaves(QbCycle *cycle, QbOptimization *ordering, List *companions)
{
	Pass *pass = palloc0(sizeof(Pass));
	List *leaves;
	int done = 0;

	pass->ordering = ordering;
	pass->companions = companions;
	pass->context = CurrentMemoryContext;
	qb_step_begin();
	leaves = qb_table_leaves(ordering->relid);
	qb_step_commit();

	foreach_oid(leaf, leaves)
	{
		QbFailure *failure;

		if (ordering->state != QB_STATE_ACTIVE)
			qb_progress_report("reordering", ordering->relid,
							   100.0 * done++ / list_length(leaves));
		pass->leaf = leaf;
		failure = qb_task_run(cycle, order_leaf, pass);
		if (failure != NULL)
		{
			pass->obstacle = failure->reason;
			if (ordering->state == QB_STATE_ACTIVE)
				qb_task_back_off(cycle, ordering);
		}
		if (cycle->stopping || pass->wasted_ms > MAX_WASTED_MS)
			break;
	}

	if (pass->reordered > 0)
		qb_task_run(cycle, publish, pass);
	if (ordering->state == QB_STATE_ACTIVE &&
		(pass->obstacle != NULL || pass->doubt != NULL))
		qb_task_note_wait(cycle, ordering,
						  pass->doubt ? pass->doubt : pass->obstacle);
	if (pass->obstacle != NULL)
		qb_task_wake_soon(cycle);
	return pass;
}

/* Keep it on record, and have the advisor find the next best thing. */
static void
set_aside(QbCycle *cycle, QbOptimization *ordering, const char *doubt)
{
	if (ordering->serves.count > 0)
		qb_task_reconsider(cycle, ordering);
	ordering->serves.count = 0;
	qb_trial_postpone(cycle, ordering, doubt);
}

void
qb_ordering_try(QbCycle *cycle, QbOptimization *ordering, List *companions)
{
	Pass *pass;

	qb_ordering_files_forget(ordering->id);
	pass = go_over_leaves(cycle, ordering, companions);
	if (pass->reordered > 0)
		return;

	qb_ordering_files_forget(ordering->id);
	if (pass->objection == NULL && pass->shortfall != NULL)
	{
		/* Calls may become more frequent, but to find out costs a trial. */
		set_aside(cycle, ordering, pass->shortfall);
		ordering->retry_at = ordering->state_since + QB_ORDERING_WEEK_US;
		qb_registry_save(cycle->registry);
		return;
	}
	if (pass->objection == NULL && pass->doubt != NULL)
	{
		set_aside(cycle, ordering, pass->doubt);
		return;
	}
	if (pass->objection == NULL && pass->obstacle == NULL &&
		is_left_to_advisor(ordering))
	{
		qb_task_reconsider(cycle, ordering);
		return;
	}
	if (pass->objection == NULL && pass->obstacle != NULL)
	{
		qb_trial_postpone(cycle, ordering, pass->obstacle);
		return;
	}
	ordering->by_person = false;
	qb_task_reconsider(cycle, ordering);
	qb_task_decide(
		cycle, ordering, QB_STATE_BANNED,
		pass->objection
			? pass->objection
			: "its statements read no table that is large enough to gain");
}

bool
qb_ordering_recover(QbCycle *cycle, QbOptimization *ordering)
{
	List *committed;

	qb_step_begin();
	committed = qb_ordering_files_committed(ordering->id);
	foreach_oid(leaf, committed)
		qb_leaves_note_verdict(leaf, ordering->id);
	qb_step_commit();

	if (committed != NIL)
	{
		qb_leaves_save();
		qb_task_decide(cycle, ordering, QB_STATE_ACTIVE,
					   "its rewrite had committed when the worker was "
					   "interrupted");
	}
	qb_ordering_files_forget(ordering->id);
	return committed != NIL;
}

void
qb_ordering_maintain(QbCycle *cycle, QbOptimization *ordering)
{
	if (qb_task_is_due(cycle, ordering))
		go_over_leaves(cycle, ordering, NIL);
}
