/*
 * reorder.c
 *	  Rewriting a table in a new order while it is being read.
 *
 * It all happens in one transaction.  Under ExclusiveLock, which admits only
 * readers, we copy the rows with their visibility, index the copy, and swap
 * the files in the catalog.  The judge measures the result, which no one else
 * sees yet.  Readers are locked out only for the commit.
 *
 * That transaction holds back vacuum, so all that can be waited for is waited
 * for before it.  What may have changed since is checked again at the end.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/table.h"
#include "access/toast_internals.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "parser/parse_node.h"
#include "storage/predicate.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "base/compat.h"
#include "base/progress.h"
#include "base/table.h"
#include "build/reorder.h"
#include "build/reorder_internal.h"
#include "build/repack.h"
#include "build/step.h"

/* Below deadlock_timeout's default, past which we would cancel autovacuum. */
#define LOCK_TIMEOUT "100ms"
#define BLOCKING_LOCK_TIMEOUT "1s"

typedef struct Reordering
{
	Oid leaf;
	const char *definition;
	const QbReorderJudge *judge;
	TransactionId standbys_after; /* their older queries have ended */
	bool blocking;				  /* readers are locked out from the start */

	QbRewrite rewrite;
	TransactionId newest_erased;
	bool is_copying;
	bool needs_vacuum;
	const char *reason;
} Reordering;

/* The table comes first.  Absent relations are left out. */
static List *
list_relations(const QbRewrite *rewrite, bool stand_ins)
{
	List *pairs = list_make3((void *) &rewrite->heap, (void *) &rewrite->toast,
							 (void *) &rewrite->toast_index);
	List *relids = NIL;

	foreach_ptr(QbStandIn, pair, list_concat(pairs, rewrite->indexes))
	{
		Oid relid = stand_ins ? pair->stand_in : pair->original;

		if (OidIsValid(relid))
			relids = lappend_oid(relids, relid);
	}
	return relids;
}

static void
set_locally(const char *name, const char *value)
{
	set_config_option(name, value, PGC_SUSET, PGC_S_SESSION, GUC_ACTION_LOCAL,
					  true, 0, false);
}

/* Roll back if there is a doubt.  No stronger lock would settle it. */
void
qb_reorder_stop_if(const char *doubt)
{
	if (doubt != NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE), errmsg("%s", doubt));
}

/* A step is done: let a test stop here, and give way to whoever waits. */
static void
reach(const Reordering *work, const char *point, const char *next_phase,
	  double percent)
{
	qb_progress_stop_point(point);
	if (!work->blocking)
		qb_reorder_yield_to_waiters(work->leaf);
	qb_progress_report(next_phase, work->leaf, percent);
}

/* Vacuum takes a TOAST table, and ALTER INDEX an index, without the table. */
static void
lock_parts(QbRewrite *rewrite)
{
	Relation table = table_open(rewrite->heap.original, NoLock);

	rewrite->toast.original = table->rd_rel->reltoastrelid;
	if (OidIsValid(rewrite->toast.original))
	{
		qb_reorder_lock_out_writers(rewrite->toast.original);
		rewrite->toast_index.original =
			toast_get_valid_index(rewrite->toast.original, AccessShareLock);
		qb_reorder_lock_out_writers(rewrite->toast_index.original);
	}
	foreach_oid(relid, RelationGetIndexList(table))
	{
		QbStandIn *index = palloc0(sizeof(QbStandIn));

		qb_reorder_lock_out_writers(relid);
		index->original = relid;
		rewrite->indexes = lappend(rewrite->indexes, index);
	}
	table_close(table, NoLock);
}

/*
 * The statistics roll back with us.  The counters would not, and would then
 * put off an automatic ANALYZE that the table is due.
 */
static void
analyze_uncounted(Oid relid)
{
	VacuumParams params = {.options = VACOPT_ANALYZE, .log_min_duration = -1};
	int nest_level = NewGUCNestLevel();

	set_config_option("track_counts", "off", PGC_SUSET, PGC_S_SESSION,
					  GUC_ACTION_SAVE, true, 0, false);
	analyze_rel(relid, NULL, &params, NIL, true, NULL);
	AtEOXact_GUC(false, nest_level);
	CommandCounterIncrement();
}

/* After this, our transaction alone sees the table in its new order. */
static void
rewrite_table(Reordering *work)
{
	QbRewrite *rewrite = &work->rewrite;
	List *stand_ins;

	qb_reorder_create_stand_ins(rewrite, work->definition);
	stand_ins =
		lappend_oid(list_relations(rewrite, true), rewrite->sort_index);

	/* A crash just after the commit would orphan the old files instead. */
	qb_reorder_record_files(
		list_concat(stand_ins, list_relations(rewrite, false)));
	reach(work, "reorder_recorded", "sorting rows", 5);

	work->is_copying = true;
	qb_reorder_copy_rows(rewrite);
	work->is_copying = false;
	work->needs_vacuum = !qb_reorder_map_visibility(rewrite);
	qb_reorder_swap_toast(rewrite);
	reach(work, "reorder_copied", "indexing sorted rows", 50);

	foreach_ptr(QbStandIn, index, rewrite->indexes)
		qb_reorder_build_index(rewrite, index);
	work->newest_erased = qb_reorder_newest_erased_xid(rewrite);
	reach(work, "reorder_indexed", "analyzing sorted rows", 80);

	qb_reorder_swap_table(rewrite);
	analyze_uncounted(work->leaf);
}

/* Sorting and analyzing may run functions of the owner's choice. */
static void
rewrite_as_owner(Reordering *work)
{
	int nest_level = NewGUCNestLevel();
	Oid user;
	int security;

	GetUserIdAndSecContext(&user, &security);
	SetUserIdAndSecContext(qb_table_owner(work->leaf),
						   security | SECURITY_RESTRICTED_OPERATION);
	RestrictSearchPath();
	PushActiveSnapshot(GetTransactionSnapshot());

	rewrite_table(work);

	PopActiveSnapshot();
	AtEOXact_GUC(false, nest_level);
	SetUserIdAndSecContext(user, security);
}

static bool
consult(const Reordering *work, bool (*callback)(Oid leaf, void *arg),
		Snapshot snapshot)
{
	bool agrees;

	PushActiveSnapshot(snapshot);
	agrees = callback(work->leaf, work->judge->arg);
	PopActiveSnapshot();
	return agrees;
}

/* Returns why the judge said no, or NULL. */
static const char *
rewrite_and_judge(Reordering *work)
{
	Snapshot snapshot = RegisterSnapshot(GetTransactionSnapshot());
	const char *objection = "no order could repay a rewrite";

	if (consult(work, work->judge->before, snapshot))
	{
		qb_step_log(psprintf("reordering %s by %s", qb_table_name(work->leaf),
							 work->definition));
		rewrite_as_owner(work);
		reach(work, "reorder_swapped", "measuring the new order", 85);
		objection = consult(work, work->judge->approve, snapshot)
						? NULL
						: "the new order did not prove better";
	}
	UnregisterSnapshot(snapshot);
	return objection;
}

/* Lock out readers, and do what has to wait until they are gone. */
static void
prepare_commit(Reordering *work)
{
	List *relids = list_relations(&work->rewrite, false);

	qb_reorder_flush_files(relids);

	/* Standbys replay the lock as soon as we take it, even if we then stop. */
	qb_reorder_stop_if(qb_reorder_unseen_standby(work->leaf));
	qb_reorder_stop_if(
		qb_reorder_reading_standby(work->leaf, work->standbys_after));
	qb_reorder_stop_if(qb_reorder_exported_snapshot());
	qb_reorder_lock_out_readers(relids);

	/* Only now can nobody go on to read some of the old order. */
	qb_reorder_stop_if(qb_reorder_exported_snapshot());
	if (TransactionIdIsValid(work->newest_erased))
		qb_reorder_warn_standbys(work->leaf, work->newest_erased);

	/* Serializable readers' locks name pages and rows of the old files. */
	foreach_oid(relid, relids)
	{
		Relation relation = relation_open(relid, NoLock);

		TransferPredicateLocksToHeapRelation(relation);
		relation_close(relation, NoLock);
	}
	qb_reorder_drop_shed_toast(&work->rewrite);
	qb_progress_stop_point("reorder_exclusive");
}

/* Under the table's lock, before any work. */
static void
check_doubts(Reordering *work)
{
	qb_reorder_stop_if(qb_reorder_exported_snapshot());
	qb_reorder_stop_if(qb_repack_obstacle(work->leaf));
	qb_reorder_stop_if(qb_reorder_doubt(work->leaf, work->definition));
	qb_reorder_outlast_dead_rows(work->leaf, !work->blocking);
}

/* Everything up to the commit, in the caller's transaction. */
static QbReorderResult
reorder(Reordering *work)
{
	/* A synchronous standby must not lengthen the readers' wait. */
	set_locally("synchronous_commit", "local");

	if (work->blocking)
	{
		set_locally("lock_timeout", BLOCKING_LOCK_TIMEOUT);
		qb_reorder_queue_for_table(work->leaf);
	}
	else
		qb_reorder_lock_out_writers(work->leaf);

	/* With the table ours, a long wait could put others in a deadlock. */
	set_locally("lock_timeout", LOCK_TIMEOUT);
	work->reason = qb_reorder_refusal(work->leaf);
	if (work->reason != NULL)
		return QB_REORDER_REFUSED;
	work->rewrite = (QbRewrite){.heap.original = work->leaf};
	lock_parts(&work->rewrite);
	check_doubts(work);
	reach(work, "reorder_locked", "measuring the old order", 0);

	work->reason = rewrite_and_judge(work);
	if (work->reason != NULL)
		return QB_REORDER_REJECTED;

	reach(work, "reorder_approved", "switching to the new order", 95);
	prepare_commit(work);
	return QB_REORDER_DONE;
}

/* Why an error means no more than "not now", or NULL if it means more. */
static const char *
busy_reason(const Reordering *work, const ErrorData *error)
{
	if (error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE ||
		error->sqlerrcode == ERRCODE_OBJECT_IN_USE)
		return error->message;
	if (error->sqlerrcode == ERRCODE_T_R_DEADLOCK_DETECTED)
		return "another transaction needed the table";

	/* Readers prune the TOAST values of rows that die during the copy. */
	if (error->sqlerrcode == ERRCODE_DATA_CORRUPTED && work->is_copying)
		return psprintf("the copy failed: %s", error->message);
	return NULL;
}

/* In a PG_CATCH: take the error into context, and roll back. */
static ErrorData *
abort_with_error(MemoryContext context)
{
	ErrorData *error;

	MemoryContextSwitchTo(context);
	error = CopyErrorData();
	FlushErrorState();
	AbortOutOfAnyTransaction();
	MemoryContextSwitchTo(context);
	return error;
}

/*
 * One transaction.  If it commits, it returns with cancels held off: the
 * readers that wait for the commit must not get it cancelled, and nothing may
 * be raised after it.
 */
static QbReorderResult
attempt(Reordering *work)
{
	MemoryContext caller = CurrentMemoryContext;
	volatile QbReorderResult result = QB_REORDER_BUSY;

	PG_TRY();
	{
		SetCurrentStatementStartTimestamp();
		StartTransactionCommand();
		XactIsoLevel = XACT_READ_COMMITTED;
		result = reorder(work);
		if (result == QB_REORDER_DONE)
		{
			HOLD_CANCEL_INTERRUPTS();
			CommitTransactionCommand();
			LockRelease(&work->rewrite.class_row, InplaceUpdateTupleLock,
						true);
		}
		else
			AbortCurrentTransaction();
	}
	PG_CATCH();
	{
		ErrorData *error;

		qb_reorder_stop_writeback();
		error = abort_with_error(caller);
		result = error->sqlerrcode == ERRCODE_OBJECT_IN_USE
					 ? QB_REORDER_IN_DOUBT
					 : QB_REORDER_BUSY;
		work->reason = busy_reason(work, error);
		if (work->reason == NULL)
		{
			qb_reorder_forget_files();
			ReThrowError(error);
		}
	}
	PG_END_TRY();

	MemoryContextSwitchTo(caller);
	qb_reorder_forget_files();
	return result;
}

/*
 * Rows that some snapshot could not see yet, or still could, kept their pages
 * out of the visibility map.  Those snapshots may have ended by now.
 */
static void
vacuum_table(Oid relid)
{
	VacuumStmt *statement = makeNode(VacuumStmt);

	statement->is_vacuumcmd = true;
	statement->rels = list_make1(makeVacuumRelation(NULL, relid, NIL));
	statement->options = list_make3(
		makeDefElem("skip_locked", NULL, -1),
		makeDefElem("truncate", (Node *) makeBoolean(false), -1),
		makeDefElem("process_toast", (Node *) makeBoolean(false), -1));

	StartTransactionCommand();
	ExecVacuum(make_parsestate(NULL), statement, true);
	CommitTransactionCommand();
}

/* The new order is committed, so no failure here may reach the caller. */
static void
finish(const Reordering *work)
{
	MemoryContext caller = CurrentMemoryContext;
	MemoryContext portal = PortalContext;

	/* VACUUM keeps under this what has to outlive its transactions. */
	PortalContext = caller;
	PG_TRY();
	{
		RESUME_CANCEL_INTERRUPTS();
		qb_progress_stop_point("reorder_committed");
		if (work->needs_vacuum)
			vacuum_table(work->leaf);
	}
	PG_CATCH();
	{
		ErrorData *error = abort_with_error(caller);

		if (error->sqlerrcode == ERRCODE_QUERY_CANCELED)
			QueryCancelPending = InterruptPending = true;
		else
			ereport(
				LOG,
				errmsg("query_booster: could not vacuum a reordered table: %s",
					   error->message));
	}
	PG_END_TRY();
	PortalContext = portal;
	MemoryContextSwitchTo(caller);
}

/* Wait, with no lock or snapshot, until a rewrite has a chance. */
static const char *
await_chance(Reordering *work, bool may_block)
{
	const char *obstacle = qb_reorder_exported_snapshot();

	if (obstacle != NULL)
		return obstacle;

	qb_progress_report("waiting for readers", work->leaf, 0);
	obstacle = qb_reorder_await_gap(work->leaf);
	if (obstacle != NULL && !may_block)
		return obstacle;
	work->blocking = obstacle != NULL;
	return qb_reorder_await_standbys(work->leaf, &work->standbys_after);
}

QbReorderResult
qb_reorder_leaf(Oid leaf, const char *definition, bool may_block,
				const QbReorderJudge *judge, char **reason)
{
	Reordering *work = palloc0(sizeof(Reordering));
	QbReorderResult result = QB_REORDER_IN_DOUBT;

	/* There is one record of files, and we are about to replace it. */
	qb_reorder_sweep();

	*work = (Reordering){leaf, definition, judge};
	work->reason = await_chance(work, may_block);
	if (work->reason == NULL)
		result = attempt(work);
	if (result == QB_REORDER_BUSY && may_block && !work->blocking)
	{
		*work = (Reordering){leaf, definition, judge, .blocking = true};
		work->reason = qb_reorder_await_standbys(leaf, &work->standbys_after);
		if (work->reason == NULL)
			result = attempt(work);
	}

	if (result == QB_REORDER_DONE)
		finish(work);
	else
		*reason = pstrdup(work->reason);
	pfree(work);
	return result;
}

void
qb_reorder_init(void)
{
	qb_reorder_init_gate();
	qb_reorder_init_snapshots();
}
