/*
 * index_age.c
 *	  Telling whether an index of ours is too new for the statement's snapshot.
 *
 * A concurrent build leaves out the rows that were deleted before it, and so
 * waits for older snapshots.  It does not see those on a standby, nor one that
 * is imported during the wait.  But a snapshot that sees the index made valid
 * sees none of those rows.
 *
 * indcheckxmin would also do, but keeps the index from everyone for as long as
 * an older transaction is writing, in any database.
 */
#include "postgres.h"

#include "access/transam.h"
#include "access/xact.h"
#include "catalog/pg_class.h"
#include "utils/snapmgr.h"

#include "base/compat.h"
#include "registry/index_age.h"

static TransactionId
last_changed_by(Oid index)
{
	HeapTuple tuple = SearchSysCache1(INDEXRELID, ObjectIdGetDatum(index));
	TransactionId xid;

	if (!HeapTupleIsValid(tuple))
		return InvalidTransactionId;
	xid = HeapTupleHeaderGetXmin(tuple->t_data);
	ReleaseSysCache(tuple);
	return xid;
}

bool
qb_index_age_forbids(PlannerInfo *root, const QbMark *mark)
{
	TransactionId xid;

	if (mark->object.classId != RelationRelationId || !ActiveSnapshotSet() ||
		GetActiveSnapshot()->snapshot_type != SNAPSHOT_MVCC)
		return false;

	/* A cached row is never frozen, so a very old one may seem yet to come. */
	xid = last_changed_by(mark->object.objectId);
	if (!XidInMVCCSnapshot(xid, GetActiveSnapshot()) ||
		TransactionIdIsCurrentTransactionId(xid) ||
		TransactionIdFollows(xid, ReadNextTransactionId()))
		return false;

	root->glob->transientPlan = true;
	return true;
}
