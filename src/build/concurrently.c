/*
 * concurrently.c
 *	  A concurrent index build that does not wait long with the table locked.
 *
 * The server's build waits three times: for writers before it fills the index
 * and before it checks it, then for older snapshots.  All along it has the
 * lock that keeps vacuum off the table.  The worker's lock_timeout lets it
 *wait only for a moment.  If that is not enough, we take the remaining stages
 *ourselves, by the same functions and in the same order, but unlock the table
 *for each wait.
 *
 * A vacuum in between is harmless: until the index is ready it is empty, and
 * from then on vacuum cleans it.  Anything else that the lock would have kept
 * out shows in the index's state or the table's file, and ends the build.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_class.h"
#include "commands/progress.h"
#include "miscadmin.h"
#include "utils/backend_progress.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "base/compat.h"
#include "build/concurrently.h"
#include "build/object.h"
#include "build/step.h"
#include "build/wait.h"

/* A build that we have taken over. */
typedef struct Build
{
	QbMark *mark;
	Oid table_file;		/* which the index's entries point into */
	QbIndexStage stage; /* as we left it */
} Build;

static Oid
file_of(Oid leaf)
{
	return GetSysCacheOid1(RELOID, Anum_pg_class_relfilenode,
						   ObjectIdGetDatum(leaf));
}

static void
report_phase(Oid leaf, int phase)
{
	pgstat_progress_start_command(PROGRESS_COMMAND_CREATE_INDEX, leaf);
	pgstat_progress_update_param(
		PROGRESS_CREATEIDX_COMMAND,
		PROGRESS_CREATEIDX_COMMAND_CREATE_CONCURRENTLY);
	pgstat_progress_update_param(PROGRESS_CREATEIDX_PHASE, phase);
}

/* Returns InvalidOid, in no transaction, if it gave up waiting for a lock. */
static Oid
define_index(Oid leaf, IndexStmt *statement)
{
	MemoryContext context = CurrentMemoryContext;
	volatile Oid index = InvalidOid;

	PG_TRY();
	{
		/* It turns into the table's owner itself, in each transaction. */
		ObjectAddress made =
			DefineIndex(leaf, statement, InvalidOid, InvalidOid, InvalidOid,
						-1, false, false, true, false, true);

		index = made.objectId;
	}
	PG_CATCH();
	{
		if (geterrcode() != ERRCODE_LOCK_NOT_AVAILABLE)
			PG_RE_THROW();
		HOLD_INTERRUPTS();
		MemoryContextSwitchTo(context);
		FlushErrorState();
		AbortOutOfAnyTransaction();
		RESUME_INTERRUPTS();
	}
	PG_END_TRY();
	MemoryContextSwitchTo(context);
	return index;
}

static void
report_interference(void)
{
	ereport(ERROR, errcode(ERRCODE_LOCK_NOT_AVAILABLE),
			errmsg("could not finish an index"),
			errdetail("Another session changed it or its table."));
}

/*
 * Wait for those whose locks on the table conflict with mode, which includes
 * any vacuum, and begin a step on the index.
 */
static void
resume_after(const Build *build, LOCKMODE mode)
{
	const QbMark *mark = build->mark;

	qb_wait_for_transactions(qb_wait_list_lockers(mark->leaf, mode));
	if (!qb_object_begin_on(mark, ShareUpdateExclusiveLock) ||
		file_of(mark->leaf) != build->table_file ||
		qb_object_stage(mark, NULL) != build->stage)
		report_interference();
}

static void
finish(Build *build)
{
	Oid leaf = build->mark->leaf;
	Oid index = build->mark->object.objectId;
	TransactionId checked_xmin;

	/* Each writer must know of the index, lest it update its columns HOT. */
	if (build->stage == QB_INDEX_LIVE)
	{
		report_phase(leaf, PROGRESS_CREATEIDX_PHASE_WAIT_1);
		resume_after(build, ShareLock);
		report_phase(leaf, PROGRESS_CREATEIDX_PHASE_BUILD);
		index_concurrently_build(leaf, index);
		qb_step_commit();
		build->stage = QB_INDEX_READY;
	}

	/* Each writer must add to it; the check then adds what is missing. */
	report_phase(leaf, PROGRESS_CREATEIDX_PHASE_WAIT_2);
	resume_after(build, ShareLock);
	checked_xmin = GetActiveSnapshot()->xmin;
	validate_index(leaf, index, GetActiveSnapshot());
	qb_step_commit();

	/* It lacks rows that were deleted before the check. */
	report_phase(leaf, PROGRESS_CREATEIDX_PHASE_WAIT_3);
	qb_wait_for_snapshots(checked_xmin);
	resume_after(build, ShareUpdateExclusiveLock);
	index_set_state_flags(index, INDEX_CREATE_SET_VALID);
	CacheInvalidateRelcacheByRelid(leaf);
	pgstat_progress_end_command();
}

void
qb_concurrently_await_turn(Oid leaf)
{
	List *writers;
	TransactionId xmin;

	if (!qb_step_begin_on(leaf))
		return;
	writers = qb_wait_list_lockers(leaf, ShareLock);
	xmin = GetActiveSnapshot()->xmin;
	qb_step_commit();

	report_phase(leaf, PROGRESS_CREATEIDX_PHASE_WAIT_1);
	qb_wait_for_transactions(writers);
	qb_wait_for_snapshots(xmin);
	pgstat_progress_end_command();
}

Oid
qb_concurrently_build(Oid leaf, IndexStmt *statement)
{
	Build build = {.table_file = file_of(leaf)};
	Oid index = define_index(leaf, statement);

	if (OidIsValid(index))
		return index;

	qb_step_begin();
	build.mark = qb_mark_read(
		RelationRelationId,
		get_relname_relid(statement->idxname, get_rel_namespace(leaf)));
	if (build.mark != NULL && build.mark->leaf == leaf)
		build.stage = qb_object_stage(build.mark, NULL);
	if (build.stage != QB_INDEX_LIVE && build.stage != QB_INDEX_READY)
		report_interference();
	qb_step_commit();

	finish(&build);
	return build.mark->object.objectId;
}
