/*
 * drop.c
 *	  Dropping our objects without anyone noticing.
 *
 * The planner locks every live index of a table, even one that is hidden or
 * invalid, and a standby that replays a drop cancels those who hold that lock.
 * So an index is first made dead, and only dropped once the standbys' queries
 * from before then are over.  A dead index costs writes nothing.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/dependency.h"
#include "catalog/index.h"
#include "catalog/pg_index.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "base/compat.h"
#include "base/progress.h"
#include "build/build.h"
#include "build/object.h"
#include "build/replication.h"
#include "build/step.h"

/* Standbys report their oldest snapshot every ten seconds by default. */
#define QB_STANDBY_PATIENCE_MS 15000
#define QB_STANDBY_POLL_MS 250

/* Begin a step on the object, or return false if it is no longer ours. */
static bool
begin_on_object(const QbMark *mark)
{
	if (!qb_step_begin_on(mark->leaf))
		return false;

	/* Keeps out COMMENT and RENAME, which do not lock the table. */
	if (qb_object_is_index(mark))
		LockRelationOid(mark->object.objectId, ShareUpdateExclusiveLock);
	else
		LockDatabaseObject(mark->object.classId, mark->object.objectId, 0,
						   ShareUpdateExclusiveLock);

	if (qb_mark_read(mark->object.classId, mark->object.objectId) != NULL)
		return true;
	qb_step_commit();
	return false;
}

/* The transaction that made the index dead; invalid if it is live or gone. */
static TransactionId
killed_by(const QbMark *mark)
{
	HeapTuple tuple =
		SearchSysCache1(INDEXRELID, ObjectIdGetDatum(mark->object.objectId));
	TransactionId killer = InvalidTransactionId;

	if (!HeapTupleIsValid(tuple))
		return InvalidTransactionId;
	if (!((Form_pg_index) GETSTRUCT(tuple))->indislive)
		killer = HeapTupleHeaderGetXmin(tuple->t_data);
	ReleaseSysCache(tuple);
	return killer;
}

static void
wait_for_older_plans(Oid leaf)
{
	LOCKTAG table;

	SET_LOCKTAG_RELATION(table, MyDatabaseId, leaf);
	WaitForLockers(table, AccessExclusiveLock, false);
}

static void
make_invalid(const QbMark *mark)
{
	if (!begin_on_object(mark))
		return;
	if (qb_object_is_valid(mark))
	{
		/* The guard on users' DDL counts on no plan using an invalid index. */
		wait_for_older_plans(mark->leaf);
		index_set_state_flags(mark->object.objectId, INDEX_DROP_CLEAR_VALID);
		CacheInvalidateRelcacheByRelid(mark->leaf);
	}
	qb_step_commit();
	qb_progress_stop_point("drop_invalid");
}

/* Returns whether it was alive. */
static bool
make_dead(const QbMark *mark)
{
	bool killing;

	if (!begin_on_object(mark))
		return false;

	/* A REINDEX may have made it valid again; the drop copes with that. */
	killing =
		!qb_object_is_valid(mark) && !TransactionIdIsValid(killed_by(mark));
	if (killing)
	{
		wait_for_older_plans(mark->leaf);
		qb_object_kill(mark);
	}
	qb_step_commit();
	qb_progress_stop_point("drop_dead");
	return killing;
}

/* Waits, holding no lock, for as long as *patience_ms has left. */
static bool
standbys_have_let_go(const QbMark *mark, int *patience_ms)
{
	for (;;)
	{
		TransactionId killer;
		bool held;

		qb_step_begin();
		killer = killed_by(mark);
		held = TransactionIdIsNormal(killer) &&
			   qb_replication_has_snapshot_before(killer);
		qb_step_commit();

		if (!held || *patience_ms <= 0)
			return !held;
		qb_step_sleep(QB_STANDBY_POLL_MS);
		*patience_ms -= QB_STANDBY_POLL_MS;
	}
}

void
qb_build_drop_marked(List *marks)
{
	int patience_ms = 0;

	foreach_ptr(QbMark, mark, marks)
	{
		qb_progress_stop_point("drop_start");
		if (!qb_object_is_index(mark))
			continue;
		make_invalid(mark);

		/* What an earlier call has waited for is not waited for again. */
		if (make_dead(mark))
			patience_ms = QB_STANDBY_PATIENCE_MS;
	}

	foreach_ptr(QbMark, mark, marks)
	{
		bool is_index = qb_object_is_index(mark);

		if (is_index && !standbys_have_let_go(mark, &patience_ms))
		{
			ereport(
				NOTICE,
				errmsg(
					"an index is out of use, but will only be dropped later"),
				errdetail(
					"Dropping it now could cancel a query on a standby."));
			continue;
		}
		if (!begin_on_object(mark))
			continue;
		qb_progress_stop_point("drop_locked");

		/* A pg_dump that has listed it would get no definition for it. */
		if (!is_index)
			wait_for_older_plans(mark->leaf);
		qb_object_drop(mark, is_index ? PERFORM_DELETION_CONCURRENTLY : 0);
		qb_step_commit();
	}
}

static List *
marks_of(const QbOptimization *optimization)
{
	List *marks;

	qb_step_begin();
	marks = qb_mark_list_for(optimization);
	qb_step_commit();
	return marks;
}

void
qb_build_drop(const QbOptimization *optimization)
{
	qb_progress_report("dropping", optimization->relid, 0);
	qb_build_drop_marked(marks_of(optimization));
}

void
qb_build_hand_over(const QbOptimization *optimization)
{
	foreach_ptr(QbMark, mark, marks_of(optimization))
	{
		if (!begin_on_object(mark))
			continue;

		/* What is half built is no gift; the next sweep takes it. */
		if (qb_object_is_valid(mark))
			qb_object_hand_over(mark);
		qb_step_commit();
	}
}

void
qb_build_sweep(List *spared)
{
	List *leftovers = NIL;

	qb_step_begin();
	foreach_ptr(QbMark, mark, qb_mark_list_all())
	{
		if (!mark->is_valid || (mark->state != QB_STATE_ACTIVE &&
								!list_member_int(spared, mark->id)))
			leftovers = lappend(leftovers, mark);
	}
	qb_step_commit();

	qb_build_drop_marked(leftovers);
}
