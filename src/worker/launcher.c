/*
 * launcher.c
 *	  The process that starts background cycles and watches all workers.
 *
 * It is connected to no database.  While a worker runs it must not do anything
 * slow, since users who wait for the worker's locks depend on it.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "miscadmin.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "base/settings.h"
#include "worker/crowd.h"
#include "worker/launcher.h"
#include "worker/schedule.h"
#include "worker/slot.h"
#include "worker/watchdog.h"
#include "workload/store.h"

#define RESTART_S 1
#define RETRY_MS 1000
#define SAVE_EVERY_NAPS 5
#define SAVE_AT_LEAST_EVERY_MS (5 * 60 * 1000)

/* Unused duty is saved up for this long: three minutes' work by default. */
#define DUTY_WINDOW_MS (30 * 60 * 1000.0)

/* A second cycle runs only where it leaves processes for parallel queries. */
#define MAX_VISITS 2
#define PROCESSES_FOR_MAX_VISITS 8

typedef struct Visit
{
	Oid database;
	QbClaim claim;
	BackgroundWorkerHandle *handle;
} Visit;

static Visit visits[MAX_VISITS];
static int visit_count;

static TimestampTz refreshed_at;
static TimestampTz saved_at;
static TimestampTz charged_at;
static TimestampTz no_start_before;

/*
 * Unused time in the duty window; work uses it up 1 / max_duty times as fast.
 */
static double rest_ms = DUTY_WINDOW_MS;

void
qb_launcher_register(void)
{
	BackgroundWorker launcher = {
		.bgw_name = "query_booster launcher",
		.bgw_type = "query_booster launcher",
		.bgw_flags =
			BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
		.bgw_start_time = BgWorkerStart_ConsistentState,
		.bgw_restart_time = RESTART_S,
		.bgw_library_name = "query_booster",
		.bgw_function_name = "qb_launcher_main"};

	RegisterBackgroundWorker(&launcher);
}

/* No worker may go on unwatched. */
static void
resign(int code, Datum arg)
{
	LWLockAcquire(qb_slot_lock, LW_EXCLUSIVE);
	qb_workers->launcher.proc = NULL;
	for (int i = 0; i < max_worker_processes; i++)
	{
		QbSlot *slot = &qb_workers->slots[i];

		if (slot->claim == 0)
			continue;
		qb_slot_stop(slot, 0);
		qb_slot_enforce_stop(slot);
		if (slot->proc == NULL)
			slot->claim = 0;
	}
	LWLockRelease(qb_slot_lock);
	qb_crowd_save();
}

static void
take_office(void)
{
	charged_at = saved_at = GetCurrentTimestamp();
	on_shmem_exit(resign, 0);
	qb_crowd_load();

	LWLockAcquire(qb_slot_lock, LW_EXCLUSIVE);
	qb_workers->launcher.proc = MyProc;
	qb_workers->launcher.saving = false;
	qb_workers->launcher.starved_since = 0;
	if (qb_workers->launcher.working_since == 0)
		qb_workers->launcher.working_since = charged_at;
	LWLockRelease(qb_slot_lock);
}

static void
charge_duty(TimestampTz now)
{
	double elapsed_ms = Max(0, now - charged_at) / 1000.0;
	double work_ms = elapsed_ms * visit_count;

	charged_at = now;
	rest_ms += elapsed_ms;
	rest_ms -= work_ms / qb_max_duty;
	rest_ms = Min(rest_ms, DUTY_WINDOW_MS);

	LWLockAcquire(qb_slot_lock, LW_EXCLUSIVE);
	qb_workers->launcher.work_ms += work_ms;
	qb_workers->launcher.allowance_ms = rest_ms * qb_max_duty;
	LWLockRelease(qb_slot_lock);
}

/* The debt is one of work, so a higher max_duty pays it off sooner. */
static void
reload_settings(void)
{
	double allowance_ms = rest_ms * qb_max_duty;

	ConfigReloadPending = false;
	ProcessConfigFile(PGC_SIGHUP);
	if (allowance_ms < 0)
		rest_ms = allowance_ms / qb_max_duty;
	qb_schedule_revisit_all();
}

static void
take_reports(void)
{
	QbReport reports[QB_MAX_REPORTS];
	int count;
	bool lost;

	LWLockAcquire(qb_slot_lock, LW_EXCLUSIVE);
	count = qb_workers->report_count;
	lost = qb_workers->reports_lost;
	memcpy(reports, qb_workers->reports, count * sizeof(QbReport));
	qb_workers->report_count = 0;
	qb_workers->reports_lost = false;
	LWLockRelease(qb_slot_lock);

	for (int i = 0; i < count; i++)
		qb_schedule_note(&reports[i]);
	if (lost)
		qb_schedule_revisit_all();
}

static void
end_visits(TimestampTz now)
{
	for (int i = visit_count - 1; i >= 0; i--)
	{
		Visit *visit = &visits[i];
		QbSlot slot;
		pid_t pid;

		if (GetBackgroundWorkerPid(visit->handle, &pid) != BGWH_STOPPED)
			continue;

		/* The claim is still there if the process could not be forked. */
		if (qb_slot_read(visit->database, &slot) &&
			slot.claim == visit->claim.number)
		{
			qb_slot_abandon(&visit->claim);
			qb_schedule_retry(visit->database,
							  TimestampTzPlusMilliseconds(now, RETRY_MS));
		}
		pfree(visit->handle);
		*visit = visits[--visit_count];
	}
}

static void
set_starved(bool starved, TimestampTz now)
{
	bool was_starved = qb_workers->launcher.starved_since != 0;

	if (starved == was_starved)
		return;

	LWLockAcquire(qb_slot_lock, LW_EXCLUSIVE);
	qb_workers->launcher.starved_since = starved ? now : 0;
	LWLockRelease(qb_slot_lock);

	if (starved)
		ereport(LOG, errmsg("query_booster could not start a worker"),
				errdetail("All background worker processes are in use."),
				errhint("Raise \"max_worker_processes\" if this lasts."));
}

static void
start_visit(Oid database, TimestampTz ready_at, TimestampTz now)
{
	QbJob job = {.kind = QB_JOB_CYCLE};
	Visit *visit = &visits[visit_count];
	QbStart result;

	if (!qb_schedule_begin_visit(database))
		return;

	MemoryContextSwitchTo(TopMemoryContext);
	result = qb_slot_start(database, &job, DSM_HANDLE_INVALID, &visit->claim,
						   &visit->handle);
	if (result == QB_START_DONE)
	{
		visit->database = database;
		visit_count++;
		set_starved(false, now);
	}
	else if (result == QB_START_NO_PROCESS)
	{
		/* It keeps its place in the queue. */
		qb_schedule_retry(database, ready_at);
		no_start_before = TimestampTzPlusMilliseconds(now, RETRY_MS);
		set_starved(visit_count == 0, now);
	}
	else
		qb_schedule_retry(database,
						  TimestampTzPlusMilliseconds(now, RETRY_MS));
}

/* Start a cycle if one may start.  Returns when to try again. */
static TimestampTz
launch(TimestampTz now)
{
	int limit =
		max_worker_processes >= PROCESSES_FOR_MAX_VISITS ? MAX_VISITS : 1;
	TimestampTz ready_at;
	TimestampTz start_at;
	Oid database;

	/* The postmaster does not tell us of a promotion. */
	if (RecoveryInProgress())
		return TimestampTzPlusMilliseconds(now, RETRY_MS);
	if (qb_paused || visit_count >= limit)
		return DT_NOEND;

	database = qb_schedule_next(&ready_at);
	if (!OidIsValid(database))
	{
		set_starved(false, now);
		return DT_NOEND;
	}

	start_at = Max(ready_at, no_start_before);
	if (rest_ms < 0)
		start_at = Max(start_at,
					   TimestampTzPlusMilliseconds(now, (int64) -rest_ms + 1));
	if (start_at > now)
		return start_at;

	start_visit(database, ready_at, now);
	return now;
}

/*
 * Returns whether there is no worker, and none can start until it is undone.
 */
static bool
set_saving(bool saving)
{
	LWLockAcquire(qb_slot_lock, LW_EXCLUSIVE);
	for (int i = 0; i < max_worker_processes; i++)
		if (qb_workers->slots[i].claim != 0)
			saving = false;
	qb_workers->launcher.saving = saving;
	LWLockRelease(qb_slot_lock);

	return saving;
}

static int
save_interval_ms(void)
{
	return (int) Min((int64) qb_naptime_ms * SAVE_EVERY_NAPS,
					 SAVE_AT_LEAST_EVERY_MS);
}

/* Returns when the next chore is due. */
static TimestampTz
do_chores(TimestampTz now)
{
	TimestampTz refresh_at;
	TimestampTz save_at;

	if (TimestampDifferenceExceeds(saved_at, now, save_interval_ms()) &&
		set_saving(true))
	{
		qb_store_save();
		qb_crowd_save();
		set_saving(false);
		saved_at = now;
	}
	if (TimestampDifferenceExceeds(refreshed_at, now, qb_naptime_ms))
	{
		qb_schedule_refresh();
		refreshed_at = now;
	}

	/* A save that a worker held up is tried again when that reports. */
	refresh_at = TimestampTzPlusMilliseconds(refreshed_at, qb_naptime_ms);
	save_at = TimestampTzPlusMilliseconds(saved_at, save_interval_ms());
	return save_at > now ? Min(refresh_at, save_at) : refresh_at;
}

/* Returns how long to sleep. */
static long
make_round(MemoryContext context)
{
	TimestampTz now = GetCurrentTimestamp();
	TimestampTz chores_at;
	TimestampTz launch_at;
	long sleep_ms;
	int patrol_ms;

	charge_duty(now);
	if (ConfigReloadPending)
		reload_settings();
	end_visits(now);
	take_reports();
	chores_at = do_chores(now);
	launch_at = launch(GetCurrentTimestamp());

	/* Transactions leave another context current. */
	MemoryContextSwitchTo(context);
	patrol_ms = qb_watchdog_patrol();

	sleep_ms = TimestampDifferenceMilliseconds(GetCurrentTimestamp(),
											   Min(chores_at, launch_at));
	return patrol_ms >= 0 ? Min(sleep_ms, patrol_ms) : sleep_ms;
}

void
qb_launcher_main(Datum arg)
{
	MemoryContext context = AllocSetContextCreate(
		TopMemoryContext, "query_booster launcher", ALLOCSET_DEFAULT_SIZES);

	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGINT, SIG_IGN);
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();

	BackgroundWorkerInitializeConnection(NULL, NULL, 0);
	SetConfigOption("default_transaction_isolation", "read committed",
					PGC_SUSET, PGC_S_OVERRIDE);
	pgstat_report_appname("query_booster launcher");
	take_office();

	for (;;)
	{
		long sleep_ms;

		MemoryContextSwitchTo(context);
		MemoryContextReset(context);
		sleep_ms = make_round(context);

		(void) WaitLatch(MyLatch,
						 WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
						 sleep_ms, PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}
}
