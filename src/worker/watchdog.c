/*
 * watchdog.c
 *	  Making workers give way to whoever waits for their locks.
 *
 * pg_blocking_pids() has the last word on who waits for whom, but it locks the
 * whole lock table.  It is asked only about processes that wait for a lock
 * which the worker holds or wants, and those are found from the worker's side.
 * Fast-path and virtual transaction locks need no care: whoever is going to
 * wait for one first moves it to the main table.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/lock.h"
#include "utils/array.h"
#include "utils/fmgrprotos.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "base/settings.h"
#include "worker/slot.h"
#include "worker/watchdog.h"

#define PATROL_MS 20

/* Only a worker that waits can be part of a deadlock. */
#define PATROL_WHILE_WAITING_MS 4

static bool
works_for(const PGPROC *proc, const PGPROC *worker)
{
	return proc == worker || proc->lockGroupLeader == worker;
}

static bool
anyone_waits(void)
{
	for (uint32 i = 0; i < ProcGlobal->allProcCount; i++)
		if (ProcGlobal->allProcs[i].waitLock != NULL)
			return true;
	return false;
}

/* These are held for moments, and not while waiting for anything else. */
static bool
is_momentary(const LOCK *lock)
{
	return lock->tag.locktag_type == LOCKTAG_RELATION_EXTEND ||
		   lock->tag.locktag_type == LOCKTAG_PAGE;
}

/* The caller holds the lock's partition. */
static List *
add_waiters(List *pids, const LOCK *lock, const PGPROC *worker)
{
	for (uint32 i = 0; i < ProcGlobal->allProcCount; i++)
	{
		const PGPROC *proc = &ProcGlobal->allProcs[i];
		const PGPROC *leader;

		if (proc->waitLock != lock || works_for(proc, worker))
			continue;
		leader = proc->lockGroupLeader;
		pids = lappend_int(pids, leader != NULL ? leader->pid : proc->pid);
	}
	return pids;
}

/* Add those who wait for any lock that member holds or waits for. */
static List *
add_rivals(List *pids, PGPROC *member, const PGPROC *worker)
{
	for (int partition = 0; partition < NUM_LOCK_PARTITIONS; partition++)
	{
		LWLock *partition_lock = LockHashPartitionLockByIndex(partition);
		dlist_head *proclocks = QB_PROC_LOCKS(member, partition);
		dlist_iter iter;

		if (dlist_is_empty(proclocks))
			continue;

		LWLockAcquire(partition_lock, LW_SHARED);
		dlist_foreach(iter, proclocks)
		{
			const LOCK *lock = QB_PROCLOCK_OF(iter.cur)->tag.myLock;

			if (lock->waitMask != 0 && !is_momentary(lock))
				pids = add_waiters(pids, lock, worker);
		}
		LWLockRelease(partition_lock);
	}
	return pids;
}

static bool
waits_for(int waiter, int blocker)
{
	ArrayType *blockers = DatumGetArrayTypeP(
		DirectFunctionCall1(pg_blocking_pids, Int32GetDatum(waiter)));
	const int32 *pids = (const int32 *) ARR_DATA_PTR(blockers);
	int count = ArrayGetNItems(ARR_NDIM(blockers), ARR_DIMS(blockers));

	for (int i = 0; i < count; i++)
		if (pids[i] == blocker)
			return true;
	return false;
}

/* A process to which the worker must give way, or 0. */
static int
find_waiter(const QbSlot *slot)
{
	int worker_pid = slot->proc->pid;
	bool may_block = GetCurrentTimestamp() < slot->may_block_until;
	List *rivals = NIL;

	for (uint32 i = 0; i < ProcGlobal->allProcCount; i++)
		if (works_for(&ProcGlobal->allProcs[i], slot->proc))
			rivals = add_rivals(rivals, &ProcGlobal->allProcs[i], slot->proc);

	/* Even a maintenance window does not let us win a deadlock. */
	foreach_int(rival, rivals)
		if (waits_for(rival, worker_pid) &&
			(!may_block || waits_for(worker_pid, rival)))
			return rival;
	return 0;
}

/* Undoing things stays possible while paused. */
static bool
is_paused(const QbSlot *slot)
{
	return qb_paused && qb_worker_job_can_pause(slot->job.kind);
}

/* seen is an earlier copy of the slot. */
static void
watch(int index, const QbSlot *seen)
{
	QbClaim claim = {.index = index, .number = seen->claim};
	int waiter = anyone_waits() ? find_waiter(seen) : 0;
	bool is_new_yield = false;
	QbSlot *slot;

	LWLockAcquire(qb_slot_lock, LW_EXCLUSIVE);
	slot = qb_slot_find(&claim);
	if (slot != NULL)
	{
		/* If it took a cancellation meanwhile, the waiter is old news. */
		if (waiter != 0 && slot->interruption == seen->interruption)
		{
			is_new_yield = slot->interruption == QB_INTERRUPTION_NONE;
			qb_workers->launcher.yields += is_new_yield;
			qb_slot_interrupt(slot, QB_INTERRUPTION_YIELD);
		}
		if (is_paused(slot))
			qb_slot_stop(slot, QB_WIND_UP_MS);
		qb_slot_enforce_stop(slot);
	}
	LWLockRelease(qb_slot_lock);

	if (is_new_yield)
		ereport(LOG, errmsg("query_booster gives way to process %d, which "
							"waits for a lock",
							waiter));
}

int
qb_watchdog_patrol(void)
{
	int interval_ms = INT_MAX;

	for (int i = 0; i < max_worker_processes; i++)
	{
		QbSlot seen;

		LWLockAcquire(qb_slot_lock, LW_SHARED);
		seen = qb_workers->slots[i];
		LWLockRelease(qb_slot_lock);
		if (seen.claim == 0)
			continue;

		interval_ms = Min(interval_ms, PATROL_MS);
		if (seen.proc == NULL)
			continue;

		watch(i, &seen);
		if (seen.proc->waitLock != NULL)
			interval_ms = PATROL_WHILE_WAITING_MS;
	}

	if (interval_ms == INT_MAX)
		return -1;
	return Max(1, Min(interval_ms, DeadlockTimeout / 4));
}
