/*
 * wait.c
 *	  Waiting for other transactions without holding anything.
 *
 * To sleep on their locks, as the server does, takes a transaction of our own.
 * pg_repack waits for every transaction, out of the deadlock detector's sight,
 * and may be what we are waiting for.  So we poll.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/procarray.h"
#include "utils/backend_status.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "base/settings.h"
#include "build/step.h"
#include "build/wait.h"

#define MAX_PAUSE_MS 64

/* Their snapshots never read through an index of another table. */
#define HARMLESS_PROCESSES                                                    \
	(PROC_IS_AUTOVACUUM | PROC_IN_VACUUM | PROC_IN_SAFE_IC)

bool (*qb_wait_is_called_away)(void);

static int patience_ms;

/* Transactions that have outlasted it once, and get no second helping. */
static List *given_up_on;

static List *
append_copies(List *list, const VirtualTransactionId *items, int count)
{
	for (int i = 0; i < count; i++)
		list = lappend(
			list, memcpy(palloc(sizeof(*items)), &items[i], sizeof(*items)));
	return list;
}

static bool
is_among(const VirtualTransactionId *transaction, List *transactions)
{
	foreach_ptr(VirtualTransactionId, other, transactions)
	{
		if (VirtualTransactionIdEquals(*transaction, *other))
			return true;
	}
	return false;
}

static List *
list_snapshot_holders(TransactionId xmin)
{
	int count;
	VirtualTransactionId *found =
		GetCurrentVirtualXIDs(xmin, true, false, HARMLESS_PROCESSES, &count);
	List *holders = append_copies(NIL, found, count);

	pfree(found);
	return holders;
}

/* With a valid xmin, it is enough that it has no such snapshot any more. */
static bool
is_in_the_way(const VirtualTransactionId *transaction, TransactionId xmin)
{
	bool in_the_way;

	qb_step_begin_without_snapshot();
	in_the_way = !VirtualXactLock(*transaction, false);
	qb_step_commit();

	if (in_the_way && TransactionIdIsValid(xmin))
	{
		List *holders = list_snapshot_holders(xmin);

		in_the_way = is_among(transaction, holders);
		list_free_deep(holders);
	}
	return in_the_way;
}

static bool
is_overdue(TimestampTz since)
{
	static TimestampTz asked_at;
	TimestampTz now = GetCurrentTimestamp();

	if (patience_ms > 0)
		return TimestampDifferenceExceeds(since, now, patience_ms);
	if (qb_wait_is_called_away == NULL ||
		!TimestampDifferenceExceeds(Max(since, asked_at), now, qb_naptime_ms))
		return false;
	asked_at = now;
	return qb_wait_is_called_away();
}

static void
give_up_if_overdue(const VirtualTransactionId *transaction, TimestampTz since)
{
	if (!is_among(transaction, given_up_on))
	{
		MemoryContext caller;

		if (!is_overdue(since))
			return;
		caller = MemoryContextSwitchTo(TopMemoryContext);
		given_up_on = append_copies(given_up_on, transaction, 1);
		MemoryContextSwitchTo(caller);
	}
	ereport(ERROR, errcode(ERRCODE_LOCK_NOT_AVAILABLE),
			errmsg("could not wait any longer for an older transaction"));
}

static void
wait_for(List *transactions, TransactionId xmin)
{
	TimestampTz since = GetCurrentTimestamp();
	char *activity = pstrdup(MyBEEntry->st_activity_raw);
	long pause_ms = 1;

	PG_TRY();
	{
		foreach_ptr(VirtualTransactionId, transaction, transactions)
		{
			while (is_in_the_way(transaction, xmin))
			{
				give_up_if_overdue(transaction, since);
				pgstat_report_activity(STATE_RUNNING,
									   "waiting for other transactions");
				qb_step_sleep(pause_ms);
				pause_ms = Min(2 * pause_ms, MAX_PAUSE_MS);
			}
		}
	}
	PG_FINALLY();
	{
		pgstat_report_activity(STATE_RUNNING, activity);
	}
	PG_END_TRY();
	pfree(activity);
}

List *
qb_wait_list_lockers(Oid leaf, LOCKMODE mode)
{
	VirtualTransactionId *found;
	List *lockers;
	LOCKTAG table;
	int count;

	SET_LOCKTAG_RELATION(table, MyDatabaseId, leaf);
	found = GetLockConflicts(&table, mode, &count);
	lockers = append_copies(NIL, found, count);
	pfree(found);
	return lockers;
}

void
qb_wait_for_transactions(List *transactions)
{
	wait_for(transactions, InvalidTransactionId);
}

void
qb_wait_for_snapshots(TransactionId xmin)
{
	wait_for(list_snapshot_holders(xmin), xmin);
}

void
qb_wait_set_patience(int milliseconds)
{
	patience_ms = milliseconds;
}
