/*
 * task.c
 *	  What the parts of a job share: its state, and tasks that may fail.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/lwlock.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "base/settings.h"
#include "base/table.h"
#include "build/build.h"
#include "worker/leaves.h"
#include "worker/task.h"

#define MAX_BACK_OFF_MS ((int64) SECS_PER_DAY * 1000)

/* How long a worker that is winding up may spend on dropping an index. */
#define PARTING_DROP_MS 1000

/* Replays wait about ten seconds for a table, between transactions. */
#define LOCK_TRIES 16
#define LOCK_PAUSE_MS 450

#define WAIT_SEPARATOR "; waiting: "

typedef struct Comparing
{
	QbComparer *comparer;
	const QbQuestion *question;
	QbComparison *result;
} Comparing;

typedef struct Timing
{
	const QbStatement *statement;
	const QbLayout *layout;
	List *absent_before;
	List *absent_after;
	QbPlanTime result;
} Timing;

/* The server's message may quote users' data, so only the log gets it. */
static char *
describe_error(const ErrorData *error)
{
	switch (error->sqlerrcode)
	{
		case ERRCODE_LOCK_NOT_AVAILABLE:
		case ERRCODE_T_R_DEADLOCK_DETECTED:
			return "another session held a lock that it needed";
		case ERRCODE_DISK_FULL:
			return "the disk was full";
		case ERRCODE_OUT_OF_MEMORY:
			return "the server ran out of memory";
		case ERRCODE_UNDEFINED_TABLE:
		case ERRCODE_UNDEFINED_COLUMN:
			return "its table was changed or dropped";
		case ERRCODE_INVALID_OBJECT_DEFINITION:
			return "it could make a write fail";
		default:
			return psprintf("it failed with SQLSTATE %s, see the server log",
							unpack_sql_state(error->sqlerrcode));
	}
}

static QbFailure *
classify_error(QbCycle *cycle, const ErrorData *error)
{
	QbFailure *failure = palloc0(sizeof(QbFailure));

	failure->interruption = qb_worker_take_interruption();
	if (error->sqlerrcode != ERRCODE_QUERY_CANCELED)
	{
		ereport(LOG, errcode(error->sqlerrcode),
				errmsg("query_booster gave up a step: %s", error->message));
		failure->reason = describe_error(error);
		if (failure->interruption == QB_INTERRUPTION_STOP)
			cycle->stopping = true;
		return failure;
	}

	if (failure->interruption == QB_INTERRUPTION_YIELD)
		failure->reason = "it gave way to a session that waited for its lock";
	else if (failure->interruption == QB_INTERRUPTION_TIMEOUT)
		failure->reason = "it took longer than query_booster.max_build_time";
	else
	{
		failure->interruption = QB_INTERRUPTION_STOP;
		failure->reason = "the worker was told to stop";
		cycle->stopping = true;
	}
	qb_task_wake_soon(cycle);
	return failure;
}

QbFailure *
qb_task_run(QbCycle *cycle, QbTask task, void *arg)
{
	MemoryContext outer = CurrentMemoryContext;
	MemoryContext context = AllocSetContextCreate(outer, "query_booster task",
												  ALLOCSET_DEFAULT_SIZES);
	QbFailure *volatile failure = NULL;

	PG_TRY();
	{
		MemoryContextSwitchTo(context);
		task(cycle, arg);

		/* A cancellation that came late must not hit our caller. */
		CHECK_FOR_INTERRUPTS();
	}
	PG_CATCH();
	{
		ErrorData *error;

		HOLD_INTERRUPTS();
		MemoryContextSwitchTo(outer);
		error = CopyErrorData();
		FlushErrorState();
		AbortOutOfAnyTransaction();
		LWLockReleaseAll();
		MemoryContextSwitchTo(outer);
		failure = classify_error(cycle, error);
		FreeErrorData(error);
		qb_worker_set_deadline(0);
		qb_worker_set_may_block(0);
		RESUME_INTERRUPTS();
	}
	PG_END_TRY();

	MemoryContextSwitchTo(outer);
	MemoryContextDelete(context);
	return failure;
}

/* Returns false, with everything rolled back, if it met a lock. */
static bool
try_replays(void (*step)(void *arg), void *arg, bool is_last_try)
{
	MemoryContext context = CurrentMemoryContext;
	volatile bool is_done = false;

	PG_TRY();
	{
		qb_step_begin();
		step(arg);
		qb_step_commit();
		is_done = true;
	}
	PG_CATCH();
	{
		if (is_last_try || geterrcode() != ERRCODE_LOCK_NOT_AVAILABLE)
			PG_RE_THROW();
		HOLD_INTERRUPTS();
		MemoryContextSwitchTo(context);
		FlushErrorState();
		AbortOutOfAnyTransaction();
		MemoryContextSwitchTo(context);
		RESUME_INTERRUPTS();
	}
	PG_END_TRY();
	return is_done;
}

void
qb_task_replay(void (*step)(void *arg), void *arg)
{
	/* A job does not wait that long for each statement on a locked table. */
	static int allowed = LOCK_TRIES;

	for (int left = allowed; !try_replays(step, arg, left == 1); left--)
	{
		qb_step_sleep(LOCK_PAUSE_MS);
		if (left == 2)
			allowed /= 2;
	}
}

static void
compare_step(void *arg)
{
	Comparing *comparing = arg;

	comparing->result = qb_compare(comparing->comparer, comparing->question);
}

QbComparison *
qb_task_compare(QbComparer *comparer, const QbQuestion *question)
{
	Comparing comparing = {comparer, question};

	qb_task_replay(compare_step, &comparing);
	return comparing.result;
}

static void
plan_time_step(void *arg)
{
	Timing *timing = arg;

	timing->result =
		qb_plan_time_compare(timing->statement, timing->layout,
							 timing->absent_before, timing->absent_after);
}

QbPlanTime
qb_task_plan_time(const QbStatement *statement, const QbLayout *layout,
				  List *absent_before, List *absent_after)
{
	Timing timing = {statement, layout, absent_before, absent_after};

	qb_task_replay(plan_time_step, &timing);
	return timing.result;
}

void
qb_task_record(QbCycle *cycle, QbOptimization *optimization, QbState state,
			   const char *reason)
{
	const char *table = qb_table_name(optimization->relid);

	qb_registry_set_state(cycle->registry, optimization, state, reason);
	CommandCounterIncrement();
	if (cycle->asked && table != NULL && state != QB_STATE_BUILDING &&
		state != QB_STATE_TRIAL)
		ereport(NOTICE, errmsg("%s %d on %s is %s: %s",
							   qb_optimization_kind_name(optimization->kind),
							   optimization->id, table,
							   qb_optimization_state_name(state),
							   optimization->reason));
}

void
qb_task_decide(QbCycle *cycle, QbOptimization *optimization, QbState state,
			   const char *reason)
{
	qb_step_begin();
	qb_task_record(cycle, optimization, state, reason);
	qb_step_commit();
	qb_registry_save_changes(cycle->registry);
}

static void
drop_objects(QbCycle *cycle, void *optimization)
{
	qb_worker_set_deadline(cycle->stopping ? PARTING_DROP_MS
										   : qb_max_build_time_ms);
	qb_build_drop(optimization);
	qb_worker_set_deadline(0);
}

void
qb_task_drop(QbCycle *cycle, QbOptimization *optimization)
{
	if (QB_KIND_HAS_OBJECTS(optimization->kind) &&
		qb_task_run(cycle, drop_objects, optimization) != NULL)
		qb_task_wake_soon(cycle);
}

void
qb_task_retire(QbCycle *cycle, QbOptimization *optimization, QbState state,
			   const char *reason)
{
	qb_task_decide(cycle, optimization, state, reason);
	qb_task_drop(cycle, optimization);
}

static void
sweep_objects(QbCycle *cycle, void *arg)
{
	qb_worker_set_deadline(cycle->stopping ? PARTING_DROP_MS
										   : qb_max_build_time_ms);
	qb_build_sweep(NIL);
	qb_worker_set_deadline(0);
}

bool
qb_task_sweep(QbCycle *cycle)
{
	if (qb_task_run(cycle, sweep_objects, NULL) == NULL)
		return true;
	qb_task_wake_soon(cycle);
	return false;
}

QbOptimization *
qb_task_recommend(QbCycle *cycle, const QbOptimization *proposal)
{
	QbOptimization *record = qb_registry_match(cycle->registry, proposal);
	int64 gap_s = 0;

	/* What has come back once will come back again: outlast the next gap. */
	if (record != NULL && record->state == QB_STATE_EXPIRED &&
		record->last_used != 0)
		gap_s = (cycle->started_at - record->last_used) / USECS_PER_SEC;

	record = qb_registry_recommend(cycle->registry, proposal);
	if (gap_s > 0)
		record->keep_for_s = (int) Min(2 * gap_s, PG_INT32_MAX);
	return record;
}

void
qb_task_reconsider(QbCycle *cycle, const QbOptimization *optimization)
{
	foreach_ptr(
		QbStatement, statement,
		qb_multimap_get(cycle->statements_by_table, optimization->relid))
	{
		qb_registry_track(cycle->registry, &statement->key)->advised_at = 0;
		cycle->advice_is_outdated = true;
	}
}

void
qb_task_back_off(QbCycle *cycle, QbOptimization *optimization)
{
	int64 delay_ms = (int64) qb_naptime_ms
					 << Min(optimization->failed_attempts, 20);

	optimization->failed_attempts++;
	optimization->retry_at = TimestampTzPlusMilliseconds(
		GetCurrentTimestamp(), Min(delay_ms, MAX_BACK_OFF_MS));
	qb_task_wake_at(cycle, optimization->retry_at);
}

bool
qb_task_is_due(QbCycle *cycle, const QbOptimization *optimization)
{
	if (cycle->asked || optimization->retry_at <= cycle->started_at)
		return true;
	qb_task_wake_at(cycle, optimization->retry_at);
	return false;
}

void
qb_task_note_wait(QbCycle *cycle, QbOptimization *optimization,
				  const char *cause)
{
	const char *reason = optimization->reason ? optimization->reason : "";
	const char *earlier = strstr(reason, WAIT_SEPARATOR);
	int length = (int) (earlier ? earlier - reason : strlen(reason));

	optimization->reason = MemoryContextStrdup(
		cycle->registry->context,
		psprintf("%.*s" WAIT_SEPARATOR "%s", length, reason, cause));
	if (cycle->asked)
		ereport(NOTICE, errmsg("%s %d is waiting: %s",
							   qb_optimization_kind_name(optimization->kind),
							   optimization->id, cause));
}

void
qb_task_wake_at(QbCycle *cycle, TimestampTz when)
{
	if (cycle->wake == 0 || when < cycle->wake)
		cycle->wake = when;
}

void
qb_task_wake_soon(QbCycle *cycle)
{
	qb_task_wake_at(cycle, TimestampTzPlusMilliseconds(GetCurrentTimestamp(),
													   qb_naptime_ms));
}
