/*
 * object.c
 *	  Changes to one object of ours that fit inside anyone's transaction.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/index.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_class.h"
#include "catalog/pg_index.h"
#include "commands/alter.h"
#include "commands/comment.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/inval.h"

#include "base/compat.h"
#include "base/table.h"
#include "build/object.h"
#include "build/step.h"

bool
qb_object_is_index(const QbMark *mark)
{
	return mark->object.classId == RelationRelationId;
}

bool
qb_object_is_valid(const QbMark *mark)
{
	QbMark *current =
		qb_mark_read(mark->object.classId, mark->object.objectId);

	return current != NULL && current->is_valid;
}

QbIndexStage
qb_object_stage(const QbMark *mark, TransactionId *since)
{
	HeapTuple tuple =
		SearchSysCache1(INDEXRELID, ObjectIdGetDatum(mark->object.objectId));
	Form_pg_index index;
	QbIndexStage stage;

	if (!HeapTupleIsValid(tuple))
		return QB_INDEX_GONE;
	index = (Form_pg_index) GETSTRUCT(tuple);
	if (index->indisvalid)
		stage = QB_INDEX_VALID;
	else if (index->indisready)
		stage = QB_INDEX_READY;
	else
		stage = index->indislive ? QB_INDEX_LIVE : QB_INDEX_DEAD;
	if (since != NULL)
		*since = HeapTupleHeaderGetXmin(tuple->t_data);
	ReleaseSysCache(tuple);
	return stage;
}

bool
qb_object_begin_on(const QbMark *mark, LOCKMODE mode)
{
	if (!qb_step_begin_on_object(mark->leaf, &mark->object, mode))
		return false;
	if (qb_mark_read(mark->object.classId, mark->object.objectId) != NULL)
		return true;
	qb_step_commit();
	return false;
}

static const char *
object_type(const QbMark *mark)
{
	return qb_object_is_index(mark) ? "INDEX" : "STATISTICS";
}

void
qb_object_drop(const QbMark *mark, int flags)
{
	bool concurrently = (flags & PERFORM_DELETION_CONCURRENT_LOCK) != 0;

	/* The table before its index, as everywhere in the server. */
	LockRelationOid(mark->leaf, qb_object_is_index(mark) && !concurrently
									? AccessExclusiveLock
									: ShareUpdateExclusiveLock);
	if (qb_mark_read(mark->object.classId, mark->object.objectId) == NULL)
		return;

	qb_step_log(psprintf("DROP %s %s%s", object_type(mark),
						 concurrently ? "CONCURRENTLY " : "",
						 getObjectIdentity(&mark->object, false)));

	performDeletion(&mark->object, DROP_RESTRICT,
					flags | PERFORM_DELETION_INTERNAL);
	CommandCounterIncrement();
}

void
qb_object_kill(const QbMark *mark)
{
	index_concurrently_set_dead(mark->leaf, mark->object.objectId);
	CommandCounterIncrement();
}

void
qb_object_hand_over(const QbMark *mark)
{
	qb_step_log(psprintf("COMMENT ON %s %s IS NULL", object_type(mark),
						 getObjectIdentity(&mark->object, false)));
	CreateComments(mark->object.objectId, mark->object.classId, 0, NULL);
	CacheInvalidateRelcacheByRelid(mark->leaf);
	CommandCounterIncrement();
}

static void
give_statistics(const ObjectAddress *statistics, Oid owner)
{
	AlterOwnerStmt *statement = makeNode(AlterOwnerStmt);
	List *names = NIL;
	List *name_parts;
	List *arguments;
	Oid user;
	int security;

	(void) getObjectIdentityParts(statistics, &name_parts, &arguments, false);
	foreach_ptr(char, part, name_parts)
	{
		names = lappend(names, makeString(part));
	}
	statement->objectType = OBJECT_STATISTIC_EXT;
	statement->object = (Node *) names;
	statement->newowner = makeNode(RoleSpec);
	statement->newowner->roletype = ROLESPEC_CSTRING;
	statement->newowner->rolename = GetUserNameFromId(owner, false);

	/* Whoever gave the table away may have no say over this object. */
	GetUserIdAndSecContext(&user, &security);
	SetUserIdAndSecContext(BOOTSTRAP_SUPERUSERID,
						   security | SECURITY_LOCAL_USERID_CHANGE);
	if (ExecAlterOwnerStmt(statement).objectId != statistics->objectId)
		elog(ERROR, "statistics object %u was renamed concurrently",
			 statistics->objectId);
	SetUserIdAndSecContext(user, security);
	CommandCounterIncrement();
}

void
qb_object_follow_owner(Oid leaf)
{
	foreach_ptr(QbMark, mark, qb_mark_list(leaf))
	{
		if (!qb_object_is_index(mark))
			give_statistics(&mark->object, qb_table_owner(leaf));
	}
}
