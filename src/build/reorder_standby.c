/*
 * reorder_standby.c
 *	  Keeping a rewrite's last lock away from the queries on standbys.
 *
 * A standby replays that lock.  If a query there holds the table, replay stops
 * and then cancels the query.  All that we learn of a standby's queries is its
 * oldest snapshot, and while our own transaction runs that can be no newer
 * than we are.  So we first commit an empty transaction, and wait until every
 * standby's snapshots are newer than that.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/pg_class.h"
#include "utils/syscache.h"

#include "base/progress.h"
#include "build/reorder.h"
#include "build/reorder_internal.h"
#include "build/replication.h"
#include "build/step.h"

/* Standbys report their oldest snapshot every ten seconds by default. */
#define PATIENCE_MS 12000
#define POLL_MS 100

bool
qb_reorder_is_on_standbys(Oid relid)
{
	HeapTuple class = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid));

	return XLogIsNeeded() && HeapTupleIsValid(class) &&
		   ((Form_pg_class) GETSTRUCT(class))->relpersistence ==
			   RELPERSISTENCE_PERMANENT;
}

/* Is there a standby that would not tell us if it were reading? */
const char *
qb_reorder_unseen_standby(Oid relid)
{
	if (!qb_reorder_is_on_standbys(relid))
		return NULL;
	if (qb_replication_has_silent_standby())
		return "a standby without hot_standby_feedback may be reading the "
			   "table";
	if (qb_replication_has_absent_standby())
		return "a standby that has a replication slot but is not connected "
			   "may be reading the table";
	return NULL;
}

/* Has some standby yet to end the queries that it began before then? */
const char *
qb_reorder_reading_standby(Oid relid, TransactionId before)
{
	if (qb_reorder_is_on_standbys(relid) &&
		qb_replication_has_snapshot_before(before))
		return "a standby may be reading the table: either the standby has an "
			   "old snapshot, or a long transaction here hides whether it has";
	return NULL;
}

/* Called outside any transaction.  Holds no snapshot while it sleeps. */
const char *
qb_reorder_await_standbys(Oid relid, TransactionId *marker)
{
	qb_step_begin();
	*marker = GetCurrentTransactionId();
	qb_step_commit();

	/* An empty transaction's commit is not flushed, and so not sent. */
	XLogFlush(XactLastCommitEnd);

	for (int waited_ms = 0;; waited_ms += POLL_MS)
	{
		const char *doubt;

		qb_step_begin();
		doubt = qb_reorder_reading_standby(relid, *marker);
		qb_step_commit();
		if (doubt == NULL || waited_ms >= PATIENCE_MS)
			return doubt;
		if (waited_ms == 0)
			qb_progress_report("waiting for standbys", relid, 0);
		qb_step_sleep(POLL_MS);
	}
}
