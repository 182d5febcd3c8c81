/*
 * step.c
 *	  The transactions and table locks that a build or a drop is made of.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "nodes/parsenodes.h"
#include "parser/parser.h"
#include "storage/latch.h"
#include "storage/lmgr.h"
#include "utils/inval.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"
#include "utils/wait_event.h"

#include "base/table.h"
#include "build/repack.h"
#include "build/step.h"

#define QB_LOCK_PATIENCE_MS 2000

void
qb_step_begin_without_snapshot(void)
{
	MemoryContext context = CurrentMemoryContext;

	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();
	MemoryContextSwitchTo(context);
}

void
qb_step_begin(void)
{
	qb_step_begin_without_snapshot();
	PushActiveSnapshot(GetTransactionSnapshot());
}

void
qb_step_commit(void)
{
	MemoryContext context = CurrentMemoryContext;

	/* A command that commits as it goes has popped the snapshot already. */
	if (ActiveSnapshotSet())
		PopActiveSnapshot();
	CommitTransactionCommand();
	MemoryContextSwitchTo(context);
}

void
qb_step_sleep(long milliseconds)
{
	InvalidateCatalogSnapshot();
	(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
					 milliseconds, PG_WAIT_EXTENSION);
	ResetLatch(MyLatch);
	CHECK_FOR_INTERRUPTS();
}

static bool
try_to_lock(const ObjectAddress *object, LOCKMODE mode)
{
	LOCKTAG tag;

	if (object->classId == RelationRelationId)
		return ConditionalLockRelationOid(object->objectId, mode);

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, object->classId, object->objectId,
					   0);
	if (LockAcquire(&tag, mode, false, true) == LOCKACQUIRE_NOT_AVAIL)
		return false;
	AcceptInvalidationMessages();
	return true;
}

bool
qb_step_begin_on_object(Oid leaf, const ObjectAddress *object, LOCKMODE mode)
{
	/* To queue would hold up those behind us, and cancel an autovacuum. */
	for (int waited_ms = 0;; waited_ms += QB_POLL_INTERVAL_MS)
	{
		qb_step_begin_without_snapshot();
		if (ConditionalLockRelationOid(leaf, ShareUpdateExclusiveLock) &&
			(object == NULL || try_to_lock(object, mode)))
			break;

		if (waited_ms >= QB_LOCK_PATIENCE_MS)
		{
			char *name = qb_table_name(leaf);

			if (name == NULL)
				break;
			ereport(ERROR, errcode(ERRCODE_LOCK_NOT_AVAILABLE),
					errmsg("could not lock table %s", name),
					errdetail("A vacuum or a schema change is using it."));
		}
		qb_step_commit();
		qb_step_sleep(QB_POLL_INTERVAL_MS);
	}

	if (!SearchSysCacheExists1(RELOID, ObjectIdGetDatum(leaf)))
	{
		qb_step_commit();
		return false;
	}
	if (qb_repack_is_under_way(leaf))
		ereport(
			ERROR, errcode(ERRCODE_LOCK_NOT_AVAILABLE),
			errmsg("cannot change table %s while pg_repack is at work on it",
				   qb_table_name(leaf)));
	PushActiveSnapshot(GetTransactionSnapshot());
	return true;
}

bool
qb_step_begin_on(Oid leaf)
{
	return qb_step_begin_on_object(leaf, NULL, NoLock);
}

Node *
qb_step_parse(const char *sql, NodeTag tag)
{
	List *statements = raw_parser(sql, RAW_PARSE_DEFAULT);

	if (list_length(statements) != 1 ||
		nodeTag(linitial_node(RawStmt, statements)->stmt) != tag)
		elog(ERROR, "not a single statement of the expected kind");
	return linitial_node(RawStmt, statements)->stmt;
}

void
qb_step_log(const char *ddl)
{
	ereport(LOG_SERVER_ONLY, errmsg("query_booster: %s", ddl),
			errhidestmt(true), errhidecontext(true));
}
