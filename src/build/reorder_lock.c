/*
 * reorder_lock.c
 *	  Getting a rewrite's locks without standing in anyone's way.
 *
 * We poll rather than queue.  If we queued for AccessExclusiveLock while
 * holding ExclusiveLock, a transaction that has read the table and goes on to
 * write it would fail at once with a deadlock; so would the NOWAIT locks of a
 * parallel pg_dump.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "storage/lmgr.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "base/compat.h"
#include "build/reorder_internal.h"

#define WRITERS_PATIENCE_MS 100
#define PARTS_PATIENCE_MS 100

/* Or as long as the work took, if that is longer. */
#define READERS_PATIENCE_MS 10000

/* The gate stays open for at least as long as it was closed. */
#define GATE_FIRST_OPEN_MS 20
#define GATE_TURN_MS 250

/* The transactions that held a lock on a table at some moment. */
typedef struct Holders
{
	VirtualTransactionId *transactions;
	int count;
} Holders;

static void
give_up(const char *reason)
{
	ereport(ERROR, errcode(ERRCODE_LOCK_NOT_AVAILABLE), errmsg("%s", reason));
}

static TimestampTz
after_ms(int64 ms)
{
	return TimestampTzPlusMilliseconds(GetCurrentTimestamp(), ms);
}

static bool
has_passed(TimestampTz when)
{
	return GetCurrentTimestamp() >= when;
}

static void
pause_between_polls(void)
{
	(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
					 1, PG_WAIT_EXTENSION);
	ResetLatch(MyLatch);
	CHECK_FOR_INTERRUPTS();
}

static Holders
current_holders(Oid relid)
{
	LOCKTAG tag;
	Holders holders;

	SET_LOCKTAG_RELATION(tag, MyDatabaseId, relid);
	holders.transactions =
		GetLockConflicts(&tag, AccessExclusiveLock, &holders.count);
	return holders;
}

static bool
have_finished(Holders *holders)
{
	while (holders->count > 0 &&
		   VirtualXactLock(holders->transactions[holders->count - 1], false))
		holders->count--;
	return holders->count == 0;
}

static void
poll_for(Oid relid, LOCKMODE mode, TimestampTz deadline, const char *obstacle)
{
	while (!ConditionalLockRelationOid(relid, mode))
	{
		if (has_passed(deadline))
			give_up(obstacle);
		pause_between_polls();
	}
}

/* Keep out writers, row locks, DDL and vacuum, but not readers. */
void
qb_reorder_lock_out_writers(Oid relid)
{
	poll_for(relid, ExclusiveLock, after_ms(WRITERS_PATIENCE_MS),
			 "the table is being written, locked or vacuumed");
}

/*
 * In a maintenance window, keep everyone out from the start: with no lock to
 * upgrade, queueing is safe.  We still do not queue behind a transaction that
 * lasts, such as a dump.
 */
void
qb_reorder_queue_for_table(Oid relid)
{
	TimestampTz deadline = after_ms(READERS_PATIENCE_MS);
	Holders holders = current_holders(relid);

	while (!have_finished(&holders))
	{
		if (has_passed(deadline))
			give_up("a long transaction is using the table");
		pause_between_polls();
	}
	LockRelationOid(relid, AccessExclusiveLock);

	/* Later steps count on this mode too. */
	LockRelationOid(relid, ExclusiveLock);
}

/* Give up if a writer waits for the table, on which we hold ExclusiveLock. */
void
qb_reorder_yield_to_waiters(Oid relid)
{
	LOCKTAG tag;

	SET_LOCKTAG_RELATION(tag, MyDatabaseId, relid);
	if (LockHasWaiters(&tag, ExclusiveLock, false))
		give_up("a statement is waiting to write or lock the table");
}

/*
 * Get AccessExclusiveLock on the table, if it is free, and then on its parts.
 * There is no giving the table back: a standby would keep its readers out
 * until our transaction ends.  But whoever has a part and not the table is
 * usually just letting go of both.
 */
static bool
try_lock_all(List *relids)
{
	TimestampTz deadline;

	if (!ConditionalLockRelationOid(linitial_oid(relids), AccessExclusiveLock))
		return false;

	deadline = after_ms(PARTS_PATIENCE_MS);
	for (int i = 1; i < list_length(relids); i++)
		poll_for(list_nth_oid(relids, i), AccessExclusiveLock, deadline,
				 "an index or the TOAST table is being read");
	return true;
}

static bool
poll_until(List *relids, TimestampTz until)
{
	while (!try_lock_all(relids))
	{
		qb_reorder_yield_to_waiters(linitial_oid(relids));
		if (has_passed(until))
			return false;
		pause_between_polls();
	}
	return true;
}

static void
open_gate_on_error(int code, Datum arg)
{
	qb_reorder_open_gate();
}

static bool
poll_behind_gate(List *relids)
{
	bool locked;

	PG_ENSURE_ERROR_CLEANUP(open_gate_on_error, 0);
	{
		qb_reorder_close_gate(linitial_oid(relids));
		locked = poll_until(relids, after_ms(GATE_TURN_MS));
	}
	PG_END_ENSURE_ERROR_CLEANUP(open_gate_on_error, 0);
	qb_reorder_open_gate();
	return locked;
}

/*
 * Get AccessExclusiveLock on the table, which comes first in relids, and on
 * its parts.  Readers that overlap leave no gap to poll for, and the gate
 * makes one.  It cannot help while one long transaction holds the table, so
 * it is closed only once all who held the table before have finished.
 */
void
qb_reorder_lock_out_readers(List *relids)
{
	long worked_ms = TimestampDifferenceMilliseconds(
		GetCurrentTransactionStartTimestamp(), GetCurrentTimestamp());
	TimestampTz deadline = after_ms(Max(READERS_PATIENCE_MS, worked_ms));

	for (int open_ms = GATE_FIRST_OPEN_MS;; open_ms = GATE_TURN_MS)
	{
		Holders holders = current_holders(linitial_oid(relids));

		do
		{
			if (poll_until(relids, after_ms(open_ms)))
				return;
			if (has_passed(deadline))
				give_up("readers left no moment to switch to the new order");
		} while (!have_finished(&holders));

		if (poll_behind_gate(relids))
			return;
		pfree(holders.transactions);
	}
}
