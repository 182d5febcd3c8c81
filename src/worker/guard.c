/*
 * guard.c
 *	  Getting our objects and our worker out of the way of users' DDL.
 *
 * The rules go by the marks, so they hold whatever the mode, and for indexes
 * that outlive the extension.  What they do to objects is part of the user's
 * transaction, and is undone if that fails.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/index.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_database.h"
#include "catalog/pg_statistic_ext.h"
#include "commands/dbcommands.h"
#include "commands/defrem.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "tcop/utility.h"
#include "utils/acl.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "base/statefile.h"
#include "build/object.h"
#include "worker/guard.h"
#include "worker/guard_internal.h"
#include "worker/slot.h"
#include "worker/worker.h"
#include "workload/store.h"

/* What was found before a statement, for the rules that follow it. */
typedef struct QbGuardState
{
	Oid dropped_database;
	List *adoptable; /* marks of indexes that the user may come to rely on */
	bool may_drop_extension;
} QbGuardState;

static ProcessUtility_hook_type prev_utility_hook = NULL;

static QbLike *current_like;

/* This transaction has made an index that one of ours may give way to. */
static bool wants_cycle;

static bool
is_guarded(const Node *statement)
{
	switch (nodeTag(statement))
	{
		case T_AlterDatabaseStmt:
		case T_AlterTableMoveAllStmt:
		case T_AlterTableStmt:
		case T_ClusterStmt:
		case T_CommentStmt:
		case T_CreatedbStmt:
		case T_DropOwnedStmt:
		case T_DropStmt:
		case T_DropdbStmt:
		case T_IndexStmt:
		case T_LockStmt:
		case T_RenameStmt:
			return !XactReadOnly && !IsInParallelMode() && !IsBinaryUpgrade;
		default:
			return false;
	}
}

static DefElem *
find_definition(List *options, const char *name)
{
	foreach_node(DefElem, option, options)
	{
		if (strcmp(option->defname, name) == 0 && option->arg != NULL)
			return option;
	}
	return NULL;
}

/* The server fails these statements if anyone is connected to the database. */
static Oid
vacate_database(const char *name)
{
	Oid database = get_database_oid(name, true);

	if (!OidIsValid(database) ||
		!has_privs_of_role(
			GetUserId(), GetSysCacheOid1(DATABASEOID, Anum_pg_database_datdba,
										 ObjectIdGetDatum(database))))
		return InvalidOid;
	qb_worker_keep_out(database);
	return database;
}

static void
before_index(IndexStmt *statement, QbGuardState *state)
{
	Oid relid;

	if (statement->concurrent || !statement->relation->inh)
		return;

	relid = RangeVarGetRelid(statement->relation, NoLock, true);
	if (get_rel_relkind(relid) == RELKIND_PARTITIONED_TABLE)
		state->adoptable = qb_guard_before_partitioned_index(statement);
}

static bool
extension_exists(void)
{
	return OidIsValid(get_extension_oid("query_booster", true));
}

static void
before_statement(Node *statement, QbGuardState *state)
{
	if (IsA(statement, AlterTableStmt))
		state->adoptable =
			qb_guard_before_alter_table((AlterTableStmt *) statement);
	else if (IsA(statement, IndexStmt))
		before_index((IndexStmt *) statement, state);
	else if (IsA(statement, ClusterStmt) &&
			 ((ClusterStmt *) statement)->indexname != NULL)
		state->adoptable = qb_mark_list(RangeVarGetRelid(
			((ClusterStmt *) statement)->relation, NoLock, true));
	else if (IsA(statement, DropStmt))
	{
		DropStmt *drop = (DropStmt *) statement;

		state->may_drop_extension = (drop->removeType == OBJECT_EXTENSION ||
									 drop->behavior == DROP_CASCADE) &&
									extension_exists();
		qb_guard_before_drop(drop);
	}
	else if (IsA(statement, DropOwnedStmt))
	{
		state->may_drop_extension = extension_exists();
		qb_guard_before_drop_owned((DropOwnedStmt *) statement);
	}
	else if (IsA(statement, DropdbStmt))
		state->dropped_database =
			vacate_database(((DropdbStmt *) statement)->dbname);
	else if (IsA(statement, CreatedbStmt))
	{
		DefElem *source =
			find_definition(((CreatedbStmt *) statement)->options, "template");

		if (source != NULL)
			vacate_database(defGetString(source));
	}
	else if (IsA(statement, AlterDatabaseStmt))
	{
		AlterDatabaseStmt *alter = (AlterDatabaseStmt *) statement;

		if (find_definition(alter->options, "tablespace") != NULL)
			vacate_database(alter->dbname);
	}
	else if (IsA(statement, RenameStmt) &&
			 ((RenameStmt *) statement)->renameType == OBJECT_DATABASE)
		vacate_database(((RenameStmt *) statement)->subname);
}

/* Nothing would ever publish or drop what is hidden. */
static void
after_extension_dropped(void)
{
	int remaining = 0;

	qb_worker_keep_out(MyDatabaseId);
	AcceptInvalidationMessages();
	InvalidateCatalogSnapshot();

	foreach_ptr(QbMark, mark, qb_mark_list_all())
	{
		if (mark->state == QB_STATE_ACTIVE && mark->is_valid)
			remaining++;
		else
			qb_object_drop(mark, 0);
	}
	if (remaining > 0)
		ereport(
			NOTICE,
			errmsg_plural("%d object built by query_booster remains in use",
						  "%d objects built by query_booster remain in use",
						  remaining, remaining),
			errhint(
				"To drop them, create the extension again and call query_booster.remove_all()."));
}

/* A new name or comment can make an object ours, or end that. */
static void
invalidate_table_of(Oid classid, Oid object)
{
	Oid table = InvalidOid;

	if (classid == StatisticExtRelationId)
		table = StatisticsGetRelation(object, true);
	else if (get_rel_relkind(object) == RELKIND_INDEX)
		table = IndexGetRelation(object, true);
	if (OidIsValid(table))
		CacheInvalidateRelcacheByRelid(table);
}

static void
after_comment(const CommentStmt *statement)
{
	List *name = (List *) statement->object;

	if (statement->objtype == OBJECT_INDEX)
		invalidate_table_of(
			RelationRelationId,
			RangeVarGetRelid(makeRangeVarFromNameList(name), NoLock, true));
	else if (statement->objtype == OBJECT_STATISTIC_EXT)
		invalidate_table_of(StatisticExtRelationId,
							get_statistics_object_oid(name, true));
}

static void
after_rename(const RenameStmt *statement)
{
	if (statement->renameType == OBJECT_INDEX ||
		statement->renameType == OBJECT_TABLE)
	{
		RangeVar *renamed = copyObject(statement->relation);

		renamed->relname = statement->newname;
		invalidate_table_of(RelationRelationId,
							RangeVarGetRelid(renamed, NoLock, true));
	}
	else if (statement->renameType == OBJECT_STATISTIC_EXT)
	{
		List *renamed = list_copy((List *) statement->object);

		llast(renamed) = makeString(statement->newname);
		invalidate_table_of(StatisticExtRelationId,
							get_statistics_object_oid(renamed, true));
	}
}

static void
note_new_index(const RangeVar *table)
{
	wants_cycle |=
		qb_guard_marks_under(RangeVarGetRelid(table, NoLock, true)) != NIL;
}

/* Any earlier, and the cycle might not see the user's index. */
static void
ask_for_cycle(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_COMMIT && wants_cycle)
	{
		QbReport report = {.database = MyDatabaseId,
						   .due = GetCurrentTimestamp()};

		LWLockAcquire(qb_slot_lock, LW_EXCLUSIVE);
		qb_slot_report(&report);
		LWLockRelease(qb_slot_lock);
	}
	if (event != XACT_EVENT_PRE_COMMIT)
		wants_cycle = false;
}

static void
after_statement(Node *statement, const QbGuardState *state)
{
	CommandCounterIncrement();
	qb_guard_give_up_adopted(state->adoptable,
							 IsA(statement, AlterTableStmt) &&
								 ((AlterTableStmt *) statement)->objtype ==
									 OBJECT_INDEX);

	if (IsA(statement, AlterTableStmt))
	{
		/* DETACH CONCURRENTLY ends in a transaction that has no snapshot. */
		PushActiveSnapshot(GetTransactionSnapshot());
		qb_guard_after_alter_table((AlterTableStmt *) statement);
		PopActiveSnapshot();
		if (qb_guard_adds_constraint((AlterTableStmt *) statement))
			note_new_index(((AlterTableStmt *) statement)->relation);
	}
	else if (IsA(statement, AlterTableMoveAllStmt) &&
			 ((AlterTableMoveAllStmt *) statement)->objtype != OBJECT_INDEX)
		qb_guard_after_move_all();
	else if (IsA(statement, IndexStmt))
		note_new_index(((IndexStmt *) statement)->relation);
	else if (IsA(statement, LockStmt))
		qb_guard_after_lock((LockStmt *) statement);
	else if (IsA(statement, CommentStmt))
		after_comment((CommentStmt *) statement);
	else if (IsA(statement, RenameStmt))
		after_rename((RenameStmt *) statement);
	else if (OidIsValid(state->dropped_database))
	{
		qb_store_reset(state->dropped_database);
		qb_statefile_remove_database(state->dropped_database);
	}
	else if (state->may_drop_extension && !extension_exists())
		after_extension_dropped();
}

static void
guard_utility(PlannedStmt *planned, const char *text, bool read_only_tree,
			  ProcessUtilityContext context, ParamListInfo parameters,
			  QueryEnvironment *environment, DestReceiver *destination,
			  QueryCompletion *completion)
{
	ProcessUtility_hook_type run = prev_utility_hook != NULL
									   ? prev_utility_hook
									   : standard_ProcessUtility;
	QbLike *outer_like = current_like;
	QbLike like = {0};
	QbGuardState state = {0};
	bool guarded = is_guarded(planned->utilityStmt);

	if (outer_like != NULL && context == PROCESS_UTILITY_SUBCOMMAND &&
		qb_guard_like_skips(outer_like, planned->utilityStmt))
		return;

	/* The server notes each LIKE's table in the tree that it is given. */
	if (read_only_tree && qb_guard_like_clauses(planned->utilityStmt) != NIL)
	{
		planned = copyObject(planned);
		read_only_tree = false;
	}
	like.clauses = qb_guard_like_clauses(planned->utilityStmt);

	if (guarded)
		before_statement(planned->utilityStmt, &state);

	current_like = like.clauses != NIL ? &like : NULL;
	PG_TRY();
	{
		run(planned, text, read_only_tree, context, parameters, environment,
			destination, completion);
	}
	PG_FINALLY();
	{
		current_like = outer_like;
	}
	PG_END_TRY();

	if (guarded)
		after_statement(planned->utilityStmt, &state);
}

void
qb_guard_init(void)
{
	prev_utility_hook = ProcessUtility_hook;
	ProcessUtility_hook = guard_utility;
	RegisterXactCallback(ask_for_cycle, NULL);
}
