/*
 * drop.c
 *	  Dropping our objects without anyone noticing.
 *
 * The planner locks every live index of a table, even one that is hidden or
 * invalid, and a standby that replays a drop cancels those who hold that lock.
 * So an index is first made dead, and only dropped once the standbys' queries
 * from before then are over.  A dead index costs writes nothing.
 *
 * These are the stages of DROP INDEX CONCURRENTLY, but the table is not locked
 * during the waits between them, so that it can be vacuumed.
 */
#include "postgres.h"

#include "catalog/dependency.h"
#include "catalog/index.h"
#include "utils/inval.h"

#include "base/compat.h"
#include "base/progress.h"
#include "build/build.h"
#include "build/object.h"
#include "build/remains.h"
#include "build/replication.h"
#include "build/step.h"
#include "build/wait.h"
#include "registry/key_wrapper.h"

/* Standbys report their oldest snapshot every ten seconds by default. */
#define QB_STANDBY_PATIENCE_MS 15000
#define QB_STANDBY_POLL_MS 250

/* Where an object stands, and through which transaction. */
typedef struct Standing
{
	QbIndexStage stage;
	TransactionId since;
} Standing;

static Standing
standing_of(const QbMark *mark)
{
	Standing standing = {QB_INDEX_GONE, InvalidTransactionId};

	if (qb_object_is_index(mark))
		standing.stage = qb_object_stage(mark, &standing.since);
	return standing;
}

/*
 * Begin a step on the object, once all who use its table know how it stands.
 * Returns false if it is no longer ours.
 */
static bool
begin_when_known(const QbMark *mark, LOCKMODE mode)
{
	/* A REINDEX during the wait makes an index valid again. */
	while (qb_object_begin_on(mark, ShareUpdateExclusiveLock))
	{
		TransactionId since = standing_of(mark).since;
		List *users = qb_wait_list_lockers(mark->leaf, AccessExclusiveLock);

		qb_step_commit();
		qb_wait_for_transactions(users);
		if (!qb_object_begin_on(mark, mode))
			break;
		if (standing_of(mark).since == since)
			return true;
		qb_step_commit();
	}
	return false;
}

static Standing
look_up(const QbMark *mark)
{
	Standing standing;

	qb_step_begin();
	standing = standing_of(mark);
	qb_step_commit();
	return standing;
}

/* Returns whether it was alive. */
static bool
make_dead(const QbMark *mark)
{
	bool killed = false;

	/* The guard on users' DDL counts on no plan using an invalid index. */
	while (look_up(mark).stage > QB_INDEX_DEAD &&
		   begin_when_known(mark, ShareUpdateExclusiveLock))
	{
		QbIndexStage stage = standing_of(mark).stage;

		if (stage == QB_INDEX_VALID)
		{
			index_set_state_flags(mark->object.objectId,
								  INDEX_DROP_CLEAR_VALID);
			CacheInvalidateRelcacheByRelid(mark->leaf);
		}
		else if (stage != QB_INDEX_DEAD)
		{
			qb_object_kill(mark);
			killed = true;
		}
		qb_step_commit();
		qb_progress_stop_point(killed ? "drop_dead" : "drop_invalid");
	}
	return killed;
}

/* Waits, holding no lock, for as long as *patience_ms has left. */
static bool
standbys_have_let_go(const QbMark *mark, int *patience_ms)
{
	for (;;)
	{
		Standing standing;
		bool held;

		qb_step_begin();
		standing = standing_of(mark);
		held = standing.stage == QB_INDEX_DEAD &&
			   TransactionIdIsNormal(standing.since) &&
			   qb_replication_has_snapshot_before(standing.since);
		qb_step_commit();

		if (!held || *patience_ms <= 0)
			return !held;
		qb_step_sleep(QB_STANDBY_POLL_MS);
		*patience_ms -= QB_STANDBY_POLL_MS;
	}
}

/* A pg_dump that has listed them would get no definition for them. */
static void
drop_statistics(const QbMark *mark)
{
	if (!begin_when_known(mark, AccessExclusiveLock))
		return;
	qb_progress_stop_point("drop_locked");
	qb_object_drop(mark, 0);
	qb_step_commit();
}

/* Returns false if a REINDEX has brought it back to life. */
static bool
drop_dead_index(const QbMark *mark)
{
	bool is_dead;

	if (!begin_when_known(mark, AccessExclusiveLock))
		return true;
	qb_progress_stop_point("drop_locked");
	is_dead = standing_of(mark).stage == QB_INDEX_DEAD;
	if (is_dead)
		qb_object_drop(mark, PERFORM_DELETION_CONCURRENT_LOCK);
	qb_step_commit();
	return is_dead;
}

void
qb_build_drop_marked(List *marks)
{
	int patience_ms = 0;
	List *revived = NIL;

	foreach_ptr(QbMark, mark, marks)
	{
		qb_progress_stop_point("drop_start");

		/* What an earlier call has waited for is not waited for again. */
		if (make_dead(mark))
			patience_ms = QB_STANDBY_PATIENCE_MS;
	}

	foreach_ptr(QbMark, mark, marks)
	{
		if (!qb_object_is_index(mark))
			drop_statistics(mark);
		else if (!standbys_have_let_go(mark, &patience_ms))
			ereport(
				NOTICE,
				errmsg(
					"an index is out of use, but will only be dropped later"),
				errdetail(
					"Dropping it now could cancel a query on a standby."));
		else if (!drop_dead_index(mark))
			revived = lappend(revived, mark);
	}
	if (revived != NIL)
		qb_build_drop_marked(revived);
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
		if (!qb_object_begin_on(mark, ShareUpdateExclusiveLock))
			continue;

		/* What is half built is no gift; the next sweep takes it. */
		if (qb_object_is_valid(mark))
		{
			qb_object_hand_over(mark);
			if (qb_object_is_index(mark))
				qb_key_wrapper_set_sampled(mark->object.objectId, true);
		}
		qb_step_commit();
	}
}

void
qb_build_sweep(List *spared)
{
	List *leftovers = NIL;
	List *leaves = NIL;

	qb_step_begin();
	foreach_ptr(QbMark, mark, qb_mark_list_all())
		leaves = lappend_oid(leaves, mark->leaf);
	list_sort(leaves, list_oid_cmp);
	list_deduplicate_oid(leaves);
	foreach_oid(leaf, leaves)
		qb_remains_mark(leaf);

	foreach_ptr(QbMark, mark, qb_mark_list_all())
	{
		if (!mark->is_valid || (mark->state != QB_STATE_ACTIVE &&
								!list_member_int(spared, mark->id)))
			leftovers = lappend(leftovers, mark);
	}
	qb_step_commit();

	qb_build_drop_marked(leftovers);
}
