/*
 * reorder.c
 *	  Rewriting a table in a new order while it is being read.
 *
 * It all happens in one transaction.  Under ExclusiveLock, which admits only
 * readers, we copy the rows with their visibility, index the copy, and swap
 * the files in the catalog.  The judge measures the result, which no one else
 * sees yet.  Readers are locked out only for the commit.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "access/reloptions.h"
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
#include "utils/syscache.h"

#include "base/compat.h"
#include "base/progress.h"
#include "base/table.h"
#include "build/reorder.h"
#include "build/reorder_internal.h"
#include "build/step.h"

/* Below deadlock_timeout's default, past which we would cancel autovacuum. */
#define LOCK_TIMEOUT "100ms"
#define BLOCKING_LOCK_TIMEOUT "10s"

typedef struct Reordering
{
	Oid leaf;
	const char *definition;
	const QbReorderJudge *judge;
	bool blocking; /* readers are locked out from the start */

	QbRewrite rewrite;
	TransactionId newest_erased;
	bool is_copying;
	bool needs_vacuum;
	const char *reason;
} Reordering;

/* Why this part of a table, if it is an index, rules out a rewrite. */
static const char *
index_refusal(Oid relid)
{
	HeapTuple tuple = SearchSysCacheCopy1(INDEXRELID, ObjectIdGetDatum(relid));
	Form_pg_index index;

	if (!HeapTupleIsValid(tuple))
		return NULL;
	index = (Form_pg_index) GETSTRUCT(tuple);
	if (index->indisclustered)
		return "its owner has chosen an order with CLUSTER";
	if (!index->indisvalid)
		return "it has an invalid index";

	/* Such an index might keep state outside the files that we swap. */
	if (get_rel_relam(relid) >= FirstNormalObjectId)
		return "it has an index whose access method is not built in";
	return NULL;
}

static bool
is_user_catalog(HeapTuple class)
{
	bool isnull;
	Datum stored =
		SysCacheGetAttr(RELOID, class, Anum_pg_class_reloptions, &isnull);
	StdRdOptions *options = (StdRdOptions *) heap_reloptions(
		RELKIND_RELATION, isnull ? (Datum) 0 : stored, false);

	return options != NULL && options->user_catalog_table;
}

const char *
qb_reorder_refusal(Oid leaf)
{
	HeapTuple tuple = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(leaf));
	const char *refusal = qb_table_refusal(leaf);
	Form_pg_class class;

	if (refusal != NULL)
		return refusal;
	if (!HeapTupleIsValid(tuple))
		return "the table no longer exists";

	class = (Form_pg_class) GETSTRUCT(tuple);
	if (class->relkind == RELKIND_MATVIEW)
		return "a materialized view is put in order by its query";
	if (class->relkind != RELKIND_RELATION)
		return "it holds no rows of its own";
	if (is_user_catalog(tuple))
		return "logical decoding reads it as a catalog";

	foreach_oid(part, qb_table_parts(leaf))
		if (refusal == NULL)
			refusal = index_refusal(part);
	return refusal;
}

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

/* Sorting, indexing and analyzing all run functions of the owner's choice. */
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

/* Lock out readers, and do what has to wait until they are gone. */
static void
prepare_commit(Reordering *work)
{
	List *relids = list_relations(&work->rewrite, false);

	if (TransactionIdIsValid(work->newest_erased))
		qb_reorder_warn_standbys(work->leaf, work->newest_erased);
	qb_reorder_flush_files(relids);
	qb_reorder_lock_out_readers(relids);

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

/* Everything up to the commit, in the caller's transaction. */
static QbReorderResult
reorder(Reordering *work)
{
	const QbReorderJudge *judge = work->judge;
	bool approved;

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
	reach(work, "reorder_locked", "measuring the old order", 0);

	PushActiveSnapshot(GetTransactionSnapshot());
	judge->before(work->leaf, judge->arg);
	PopActiveSnapshot();

	qb_step_log(psprintf("reordering %s by %s", qb_table_name(work->leaf),
						 work->definition));
	rewrite_as_owner(work);
	reach(work, "reorder_swapped", "measuring the new order", 85);

	PushActiveSnapshot(GetTransactionSnapshot());
	approved = judge->approve(work->leaf, judge->arg);
	PopActiveSnapshot();
	if (!approved)
	{
		work->reason = "the new order did not prove better";
		return QB_REORDER_REJECTED;
	}

	reach(work, "reorder_approved", "switching to the new order", 95);
	prepare_commit(work);
	return QB_REORDER_DONE;
}

/* Why an error means no more than "not now", or NULL if it means more. */
static const char *
busy_reason(const Reordering *work, const ErrorData *error)
{
	if (error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE)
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
		result = QB_REORDER_BUSY;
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

QbReorderResult
qb_reorder_leaf(Oid leaf, const char *definition, bool may_block,
				const QbReorderJudge *judge, char **reason)
{
	Reordering *work = palloc0(sizeof(Reordering));
	QbReorderResult result;

	/* There is one record of files, and we are about to replace it. */
	qb_reorder_sweep();

	*work = (Reordering){leaf, definition, judge};
	result = attempt(work);
	if (result == QB_REORDER_BUSY && may_block)
	{
		*work = (Reordering){leaf, definition, judge, .blocking = true};
		result = attempt(work);
	}

	if (result == QB_REORDER_DONE)
		finish(work);
	else
		*reason = pstrdup(work->reason);
	pfree(work);
	return result;
}
