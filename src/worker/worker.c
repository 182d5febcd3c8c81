/*
 * worker.c
 *	  The life of a worker: one job in one database.
 */
#include "postgres.h"

#include "access/xact.h"
#include "libpq/pqformat.h"
#include "miscadmin.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "tcop/tcopprot.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/install.h"
#include "base/progress.h"
#include "worker/channel.h"
#include "worker/crowd.h"
#include "worker/health.h"
#include "worker/interrupt.h"
#include "worker/launcher.h"
#include "worker/session.h"
#include "worker/slot.h"
#include "worker/standby.h"

static QbSlot *my_slot;
static QbJob my_job;

/* Until the job says otherwise, it may have left something to sweep up. */
static QbReport my_report = {.visited = true, .installed = true};

void
qb_worker_init(void)
{
	qb_slot_init();
	qb_health_init();
	qb_crowd_init();

	/* pg_upgrade must find the catalogs as it left them. */
	if (!IsBinaryUpgrade)
		qb_launcher_register();
}

const char *
qb_worker_job_name(QbJobKind kind)
{
	static const char *const names[] = {
		[QB_JOB_CYCLE] = "cycle", [QB_JOB_RUN] = "run",
		[QB_JOB_APPLY] = "apply", [QB_JOB_REVERT] = "revert",
		[QB_JOB_BAN] = "ban",	  [QB_JOB_UNBAN] = "unban",
		[QB_JOB_KEEP] = "keep",	  [QB_JOB_REMOVE_ALL] = "remove_all",
		[QB_JOB_RESET] = "reset"};

	return names[kind];
}

bool
qb_worker_job_can_pause(QbJobKind kind)
{
	return kind == QB_JOB_CYCLE || kind == QB_JOB_RUN || kind == QB_JOB_APPLY;
}

/* Runs after we have released our locks and left the database. */
static void
leave_slot(int code, Datum arg)
{
	qb_interrupt_listen(NULL);

	LWLockAcquire(qb_slot_lock, LW_EXCLUSIVE);
	if (my_slot->stop_by != 0)
		my_report.due = my_slot->started_at;
	my_slot->claim = 0;
	qb_slot_report(&my_report);
	LWLockRelease(qb_slot_lock);
}

static bool
enter_slot(void)
{
	QbClaim claim;

	memcpy(&claim, MyBgworkerEntry->bgw_extra, sizeof(QbClaim));

	LWLockAcquire(qb_slot_lock, LW_EXCLUSIVE);
	my_slot = qb_slot_find(&claim);
	if (my_slot != NULL)
	{
		on_shmem_exit(leave_slot, 0);
		my_slot->proc = MyProc;
		my_job = my_slot->job;
		my_report.database = my_slot->database;
		my_report.due = my_slot->started_at;
		qb_workers->launcher.workers_started++;
		qb_slot_wake_launcher();
	}
	LWLockRelease(qb_slot_lock);

	return my_slot != NULL;
}

static void
show_progress(const char *phase, Oid relid, double percent)
{
	QbProgress progress = {.relid = relid, .percent = percent};
	bool is_new;

	strlcpy(progress.phase, phase, sizeof(progress.phase));

	LWLockAcquire(qb_slot_lock, LW_EXCLUSIVE);
	is_new = strcmp(my_slot->progress.phase, progress.phase) != 0;
	my_slot->progress = progress;
	my_slot->activity = MyBEEntry;
	LWLockRelease(qb_slot_lock);

	if (!is_new)
		return;

	pgstat_report_activity(STATE_RUNNING, progress.phase);
	if (my_job.kind != QB_JOB_CYCLE)
	{
		StringInfoData message;

		pq_beginmessage(&message, QB_MESSAGE_PROGRESS);
		pq_sendbytes(&message, (char *) &progress, sizeof(progress));
		pq_endmessage(&message);
	}
}

static bool
finds_extension(void)
{
	MemoryContext context = CurrentMemoryContext;
	bool created;

	StartTransactionCommand();
	qb_channel_apply_settings();
	created = qb_install_created();
	if (created || my_job.kind != QB_JOB_CYCLE)
		qb_install_require();
	CommitTransactionCommand();

	MemoryContextSwitchTo(context);
	return created;
}

static void
do_job(void)
{
	bool has_standbys = false;
	TimestampTz due;

	CHECK_FOR_INTERRUPTS();
	if (!finds_extension())
	{
		my_report.installed = false;
		my_report.due = 0;
		return;
	}

	if (my_job.kind == QB_JOB_CYCLE || my_job.kind == QB_JOB_RUN)
		has_standbys = qb_standby_pull(my_job.kind == QB_JOB_RUN);
	due = qb_job_run(&my_job);

	/* Nothing tells us when a standby has recorded something. */
	my_report.due = has_standbys ? GetCurrentTimestamp() : due;
	if (my_job.kind == QB_JOB_CYCLE || my_job.kind == QB_JOB_RUN)
		qb_health_record_success(MyDatabaseId);
}

static void
explain_interruption(QbInterruption cause)
{
	if (cause == QB_INTERRUPTION_YIELD)
		ereport(ERROR, errcode(ERRCODE_LOCK_NOT_AVAILABLE),
				errmsg("query_booster gave way to another session"),
				errdetail("That session was waiting for a lock."),
				errhint("Try again."));
	if (cause == QB_INTERRUPTION_TIMEOUT)
		ereport(ERROR, errcode(ERRCODE_QUERY_CANCELED),
				errmsg("query_booster ran out of time"),
				errhint("See \"query_booster.max_build_time\"."));
	ereport(ERROR, errcode(ERRCODE_QUERY_CANCELED),
			errmsg("query_booster was stopped"),
			errdetail("It was paused, the call was canceled, or a command "
					  "needed it out of the way."));
}

/* An error that is raised from here ends the process. */
static void
handle_error(void)
{
	QbInterruption cause = qb_worker_take_interruption();
	ErrorData *error;

	qb_interrupt_listen(NULL);
	MemoryContextSwitchTo(TopMemoryContext);
	error = CopyErrorData();
	FlushErrorState();
	AbortOutOfAnyTransaction();

	if (cause == QB_INTERRUPTION_NONE ||
		error->sqlerrcode != ERRCODE_QUERY_CANCELED)
	{
		if (my_job.kind == QB_JOB_CYCLE || my_job.kind == QB_JOB_RUN)
			qb_health_record_failure(MyDatabaseId, error);
		ReThrowError(error);
	}

	/* For a background cycle this is routine: it is due again. */
	if (my_job.kind != QB_JOB_CYCLE)
		explain_interruption(cause);
}

void
qb_worker_main(Datum arg)
{
	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, die);
	qb_interrupt_install_handler();
	BackgroundWorkerUnblockSignals();

	if (!enter_slot())
		return;
	if (my_job.kind != QB_JOB_CYCLE && !qb_channel_attach(my_slot->channel))
		return;

	qb_session_open(my_slot->database);
	MemoryContextSwitchTo(TopMemoryContext);
	pgstat_report_activity(STATE_RUNNING, qb_worker_job_name(my_job.kind));
	qb_progress_listener = show_progress;

	PG_TRY();
	{
		qb_interrupt_listen(my_slot);
		do_job();
		qb_interrupt_listen(NULL);
		if (my_job.kind != QB_JOB_CYCLE)
			pq_putemptymessage(QB_MESSAGE_DONE);
	}
	PG_CATCH();
	{
		handle_error();
	}
	PG_END_TRY();
}
