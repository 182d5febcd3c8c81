/*
 * slot.c
 *	  Starting, interrupting and stopping workers.
 *
 * A worker frees its slot under qb_slot_lock before its process ends, so
 * whoever holds the lock may signal the process that a slot names.
 */
#include "postgres.h"

#include <signal.h>

#include "catalog/pg_database.h"
#include "miscadmin.h"
#include "storage/latch.h"
#include "storage/lock.h"
#include "storage/shmem.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "base/shmem.h"
#include "worker/slot.h"

/* A cancellation can be swallowed, so it is repeated until it is taken. */
#define REPEAT_CANCEL_MS 50
#define IGNORED_CANCEL_MS 5000

/* Leaves time for the exit within the 250 ms that a user may wait. */
#define KEEP_OUT_WIND_UP_MS 100
#define KEEP_OUT_POLL_MS 5

/* The server itself locks databases with sub-id 0 only. */
#define KEEP_OUT_SUBID 0x7162

QbWorkers *qb_workers;
LWLock *qb_slot_lock;

static Size
workers_size(void)
{
	return add_size(offsetof(QbWorkers, slots),
					mul_size(max_worker_processes, sizeof(QbSlot)));
}

static void
attach_workers(void *memory, bool found, LWLockPadded *locks)
{
	qb_workers = memory;
	qb_slot_lock = &locks[0].lock;
}

void
qb_slot_init(void)
{
	static const QbShmemArea area = {.name = "query_booster workers",
									 .lock_count = 1,
									 .size = workers_size,
									 .attach = attach_workers};

	qb_shmem_register(&area);
}

static QbSlot *
slot_of_database(Oid database)
{
	for (int i = 0; i < max_worker_processes; i++)
	{
		QbSlot *slot = &qb_workers->slots[i];

		if (slot->claim != 0 && slot->database == database)
			return slot;
	}
	return NULL;
}

QbSlot *
qb_slot_find(const QbClaim *claim)
{
	QbSlot *slot = &qb_workers->slots[claim->index];

	return slot->claim == claim->number ? slot : NULL;
}

void
qb_slot_wake_launcher(void)
{
	if (qb_workers->launcher.proc != NULL)
		SetLatch(&qb_workers->launcher.proc->procLatch);
}

static QbStart
claim_slot(Oid database, const QbJob *job, dsm_handle channel, QbClaim *claim)
{
	if (qb_workers->launcher.proc == NULL)
		return QB_START_NO_LAUNCHER;
	if (qb_workers->launcher.saving || slot_of_database(database) != NULL)
		return QB_START_BUSY;

	for (int i = 0; i < max_worker_processes; i++)
	{
		if (qb_workers->slots[i].claim != 0)
			continue;

		*claim = (QbClaim){.index = i, .number = ++qb_workers->last_claim};
		qb_workers->slots[i] = (QbSlot){.claim = claim->number,
										.database = database,
										.job = *job,
										.channel = channel,
										.started_at = GetCurrentTimestamp()};
		return QB_START_DONE;
	}
	return QB_START_NO_PROCESS;
}

static void
set_keep_out_tag(LOCKTAG *tag, Oid database)
{
	SET_LOCKTAG_OBJECT(*tag, InvalidOid, DatabaseRelationId, database,
					   KEEP_OUT_SUBID);
}

static bool
is_kept_out(Oid database)
{
	LOCKTAG tag;

	set_keep_out_tag(&tag, database);
	if (LockAcquire(&tag, ExclusiveLock, true, true) == LOCKACQUIRE_NOT_AVAIL)
		return true;
	LockRelease(&tag, ExclusiveLock, true);
	return false;
}

static bool
register_worker(const QbClaim *claim, BackgroundWorkerHandle **handle)
{
	BackgroundWorker worker = {
		.bgw_name = "query_booster worker",
		.bgw_type = "query_booster worker",
		.bgw_flags =
			BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
		.bgw_start_time = BgWorkerStart_RecoveryFinished,
		.bgw_restart_time = BGW_NEVER_RESTART,
		.bgw_library_name = "query_booster",
		.bgw_function_name = "qb_worker_main",
		.bgw_notify_pid = MyProcPid};

	memcpy(worker.bgw_extra, claim, sizeof(QbClaim));
	return RegisterDynamicBackgroundWorker(&worker, handle);
}

QbStart
qb_slot_start(Oid database, const QbJob *job, dsm_handle channel,
			  QbClaim *claim, BackgroundWorkerHandle **handle)
{
	QbStart result;

	LWLockAcquire(qb_slot_lock, LW_EXCLUSIVE);
	result = claim_slot(database, job, channel, claim);
	LWLockRelease(qb_slot_lock);
	if (result != QB_START_DONE)
		return result;

	/*
	 * We claim and then test the lock; qb_worker_keep_out() locks and then
	 * looks for a claim.  So one of the two sees the other.
	 */
	if (is_kept_out(database))
		result = QB_START_BUSY;
	else if (!register_worker(claim, handle))
		result = QB_START_NO_PROCESS;

	if (result != QB_START_DONE)
		qb_slot_abandon(claim);
	return result;
}

void
qb_slot_interrupt(QbSlot *slot, QbInterruption cause)
{
	TimestampTz now = GetCurrentTimestamp();

	if (slot->interruption == QB_INTERRUPTION_NONE)
	{
		slot->interruption = cause;
		slot->interrupted_at = now;
		slot->signalled_at = 0;
	}

	if (slot->proc == NULL)
		return;
	if (TimestampDifferenceExceeds(slot->interrupted_at, now,
								   IGNORED_CANCEL_MS))
		kill(slot->proc->pid, SIGTERM);
	else if (TimestampDifferenceExceeds(slot->signalled_at, now,
										REPEAT_CANCEL_MS))
	{
		slot->signalled_at = now;
		kill(slot->proc->pid, SIGUSR2);
	}
}

void
qb_slot_stop(QbSlot *slot, int within_ms)
{
	TimestampTz stop_by =
		TimestampTzPlusMilliseconds(GetCurrentTimestamp(), within_ms);

	/* Only once: the worker is to tidy up undisturbed. */
	if (slot->stop_by == 0)
		qb_slot_interrupt(slot, QB_INTERRUPTION_STOP);
	if (slot->stop_by == 0 || stop_by < slot->stop_by)
		slot->stop_by = stop_by;
}

void
qb_slot_enforce_stop(QbSlot *slot)
{
	if (slot->stop_by == 0 || slot->proc == NULL)
		return;

	if (GetCurrentTimestamp() >= slot->stop_by)
		kill(slot->proc->pid, SIGTERM);
	else if (slot->interruption != QB_INTERRUPTION_NONE)
		qb_slot_interrupt(slot, QB_INTERRUPTION_STOP);
}

/* A worker that finds its claim gone leaves without connecting. */
static void
evict(QbSlot *slot, int within_ms)
{
	if (slot->proc != NULL)
		qb_slot_stop(slot, within_ms);
	else
		slot->claim = 0;
}

void
qb_slot_abandon(const QbClaim *claim)
{
	QbSlot *slot;

	LWLockAcquire(qb_slot_lock, LW_EXCLUSIVE);
	slot = qb_slot_find(claim);
	if (slot != NULL)
		evict(slot, QB_WIND_UP_MS);
	LWLockRelease(qb_slot_lock);
}

void
qb_slot_preempt(Oid database)
{
	QbSlot *slot;

	LWLockAcquire(qb_slot_lock, LW_EXCLUSIVE);
	slot = slot_of_database(database);
	if (slot != NULL && slot->job.kind == QB_JOB_CYCLE)
		qb_slot_stop(slot, QB_WIND_UP_MS);
	LWLockRelease(qb_slot_lock);
}

void
qb_slot_report(const QbReport *report)
{
	if (qb_workers->report_count < QB_MAX_REPORTS)
		qb_workers->reports[qb_workers->report_count++] = *report;
	else
		qb_workers->reports_lost = true;
	qb_slot_wake_launcher();
}

bool
qb_slot_read(Oid database, QbSlot *copy)
{
	const QbSlot *slot;

	LWLockAcquire(qb_slot_lock, LW_SHARED);
	slot = slot_of_database(database);
	if (slot != NULL)
		*copy = *slot;
	LWLockRelease(qb_slot_lock);

	return slot != NULL;
}

void
qb_slot_read_launcher(QbLauncherState *copy, int *workers)
{
	*workers = 0;

	LWLockAcquire(qb_slot_lock, LW_SHARED);
	*copy = qb_workers->launcher;
	for (int i = 0; i < max_worker_processes; i++)
		*workers += qb_workers->slots[i].claim != 0;
	LWLockRelease(qb_slot_lock);
}

/* Returns false once the database has no worker but ourselves. */
static bool
drive_out(Oid database)
{
	QbSlot *slot;
	bool present;

	LWLockAcquire(qb_slot_lock, LW_EXCLUSIVE);
	slot = slot_of_database(database);
	present = slot != NULL && slot->proc != MyProc;
	if (present)
	{
		qb_slot_stop(slot, KEEP_OUT_WIND_UP_MS);
		qb_slot_enforce_stop(slot);
	}
	LWLockRelease(qb_slot_lock);

	return present;
}

void
qb_worker_keep_out(Oid database)
{
	LOCKTAG tag;

	set_keep_out_tag(&tag, database);
	(void) LockAcquire(&tag, ShareLock, false, false);

	while (drive_out(database))
	{
		(void) WaitLatch(MyLatch,
						 WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
						 KEEP_OUT_POLL_MS, PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}
}
