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

#include "access/table.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/lmgr.h"
#include "storage/procarray.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "build/reorder_internal.h"
#include "build/step.h"

#define POLL_MS 1
#define WRITERS_PATIENCE_MS 100
#define DEAD_ROWS_PATIENCE_MS 200

/* Before the rewrite, when waiting costs others nothing. */
#define READERS_PATIENCE_MS 10000

/* Readers as quick as this are all gone before the gate opens again. */
#define QUICK_READER_MS 100

/* After the rewrite, when waiting holds back vacuum.  These follow in turn. */
#define GATE_OPEN_MS 30
#define GATE_CLOSED_MS 150
#define PARTS_PATIENCE_MS 40

#define BEING_WRITTEN "the table is being written, locked or vacuumed"
#define NO_GAP "readers left no moment to switch to the new order"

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

/* Those who stand in the way of a lock in this mode. */
static Holders
current_holders(Oid relid, LOCKMODE mode)
{
	LOCKTAG tag;
	Holders holders;

	SET_LOCKTAG_RELATION(tag, MyDatabaseId, relid);
	holders.transactions = GetLockConflicts(&tag, mode, &holders.count);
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

/* Do all who are in the way now finish within this time? */
static bool
holders_finish(Oid relid, LOCKMODE mode, int within_ms)
{
	TimestampTz deadline = after_ms(within_ms);
	Holders holders = current_holders(relid, mode);

	while (!have_finished(&holders) && !has_passed(deadline))
		qb_step_sleep(POLL_MS);
	pfree(holders.transactions);
	return holders.count == 0;
}

/*
 * Wait for a moment when the table has only quick readers, without which a
 * rewrite would be in vain.  Returns why none came, or NULL.  Runs a
 * transaction of its own, which takes no lock and no snapshot.
 */
const char *
qb_reorder_await_gap(Oid relid)
{
	TimestampTz deadline = after_ms(READERS_PATIENCE_MS);
	const char *obstacle = NULL;

	qb_step_begin_without_snapshot();
	while (obstacle == NULL &&
		   !holders_finish(relid, AccessExclusiveLock, QUICK_READER_MS))
	{
		if (!holders_finish(relid, ExclusiveLock, WRITERS_PATIENCE_MS))
			obstacle = BEING_WRITTEN;
		else if (has_passed(deadline))
			obstacle = NO_GAP;
	}
	qb_step_commit();
	return obstacle;
}

static void
poll_for(Oid relid, LOCKMODE mode, TimestampTz deadline, const char *obstacle)
{
	while (!ConditionalLockRelationOid(relid, mode))
	{
		if (has_passed(deadline))
			give_up(obstacle);
		qb_step_sleep(POLL_MS);
	}
}

/* Keep out writers, row locks, DDL and vacuum, but not readers. */
void
qb_reorder_lock_out_writers(Oid relid)
{
	poll_for(relid, ExclusiveLock, after_ms(WRITERS_PATIENCE_MS),
			 BEING_WRITTEN);
}

/*
 * In a maintenance window, keep everyone out from the start: with no lock to
 * upgrade, queueing is safe.  We still do not queue behind a transaction that
 * lasts, such as a dump.
 */
void
qb_reorder_queue_for_table(Oid relid)
{
	if (!holders_finish(relid, AccessExclusiveLock, READERS_PATIENCE_MS))
		give_up("a long transaction is using the table");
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
 * With writers locked out, give up unless no snapshot sees the table's dead
 * rows.  Short transactions on other tables get a moment to end.
 */
void
qb_reorder_outlast_dead_rows(Oid relid, bool yielding)
{
	Relation table = table_open(relid, NoLock);
	TransactionId deleter = qb_reorder_newest_deleter(table);
	TimestampTz deadline = after_ms(DEAD_ROWS_PATIENCE_MS);

	while (TransactionIdIsValid(deleter) &&
		   !TransactionIdPrecedes(deleter,
								  GetOldestNonRemovableTransactionId(table)))
	{
		if (has_passed(deadline))
			qb_reorder_stop_if(QB_DEAD_ROWS_DOUBT);
		if (yielding)
			qb_reorder_yield_to_waiters(relid);
		qb_step_sleep(POLL_MS);
	}
	table_close(table, NoLock);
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
		qb_step_sleep(POLL_MS);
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
	TimestampTz until = after_ms(GATE_CLOSED_MS);
	bool locked;

	PG_ENSURE_ERROR_CLEANUP(open_gate_on_error, 0);
	{
		qb_reorder_close_gate(linitial_oid(relids), until);
		locked = poll_until(relids, until);
	}
	PG_END_ENSURE_ERROR_CLEANUP(open_gate_on_error, 0);
	qb_reorder_open_gate();
	return locked;
}

/*
 * Get AccessExclusiveLock on the table, which comes first in relids, and on
 * its parts.  Readers that overlap leave no gap to poll for, and the gate
 * makes one.
 */
void
qb_reorder_lock_out_readers(List *relids)
{
	if (!poll_until(relids, after_ms(GATE_OPEN_MS)) &&
		!poll_behind_gate(relids))
		give_up(NO_GAP);
}
