/*
 * guard_table.c
 *	  The guard's rules for statements that change a table.
 *
 * A rule runs after the statement if it can, since the user's right is then
 * proven and the locks are held.  One that must run before it finds the table
 * with the statement's own check and lock.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/index.h"
#include "catalog/namespace.h"
#include "catalog/partition.h"
#include "catalog/pg_class.h"
#include "catalog/pg_index.h"
#include "catalog/pg_inherits.h"
#include "commands/tablecmds.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "advise/fit.h"
#include "base/compat.h"
#include "base/table.h"
#include "build/object.h"
#include "build/repack.h"
#include "worker/guard_internal.h"

List *
qb_guard_marks_under(Oid relid)
{
	List *marks = NIL;

	foreach_oid(leaf, qb_table_leaves(relid))
	{
		marks = list_concat(marks, qb_mark_list(leaf));
	}
	return marks;
}

static void
drop_all_under(Oid relid)
{
	foreach_ptr(QbMark, mark, qb_guard_marks_under(relid))
	{
		qb_object_drop(mark, 0);
	}
}

/* The tables with objects of ours that are, or inherit from, "OF type". */
static List *
lock_tables_of_type(Oid composite, LOCKMODE lockmode)
{
	Oid type = get_rel_type_id(composite);
	List *tables = NIL;

	foreach_ptr(QbMark, mark, qb_mark_list_all())
	{
		Oid root = qb_table_root(mark->leaf);

		if (GetSysCacheOid1(RELOID, Anum_pg_class_reloftype,
							ObjectIdGetDatum(root)) == type)
			tables = list_concat_unique_oid(
				tables, find_all_inheritors(root, lockmode, NULL));
	}
	return tables;
}

/* Lock the tables that the command will reach. */
static List *
lock_altered_tables(AlterTableStmt *statement, const AlterTableCmd *command)
{
	LOCKMODE lockmode = AlterTableGetLockLevel(statement->cmds);
	Oid relid = AlterTableLookupRelation(statement, lockmode);

	if (!OidIsValid(relid))
		return NIL;
	if (get_rel_relkind(relid) == RELKIND_COMPOSITE_TYPE)
		return command->behavior == DROP_CASCADE
				   ? lock_tables_of_type(relid, lockmode)
				   : NIL;
	if (!statement->relation->inh || command->subtype == AT_SetAccessMethod)
		return list_make1_oid(relid);
	return find_all_inheritors(relid, lockmode, NULL);
}

static List *
marks_of_attached(const PartitionCmd *command)
{
	Oid partition = RangeVarGetRelid(command->name, NoLock, true);

	if (get_rel_relkind(partition) == RELKIND_INDEX)
		partition = IndexGetRelation(partition, true);
	return qb_guard_marks_under(partition);
}

static Oid
altered_table(const AlterTableStmt *statement)
{
	return RangeVarGetRelid(statement->relation, NoLock, true);
}

List *
qb_guard_before_alter_table(AlterTableStmt *statement)
{
	List *adoptable = NIL;

	foreach_node(AlterTableCmd, command, statement->cmds)
	{
		switch (command->subtype)
		{
			/*
			 * Even a change that needs no rewrite, such as a longer varchar,
			 * voids the proof that every value fits.  A dropped column would
			 * take just one index of a pair with it.
			 */
			case AT_AlterColumnType:
			case AT_DropColumn:
				foreach_oid(table, lock_altered_tables(statement, command))
				{
					AttrNumber column = get_attnum(table, command->name);

					if (column > 0)
						qb_guard_clear_column(table, column);
				}
				break;

			/* Another access method may not support our kinds of index. */
			case AT_SetAccessMethod:
				if (command->name == NULL ||
					strcmp(command->name, "heap") == 0)
					break;
				foreach_oid(table, lock_altered_tables(statement, command))
				{
					if (get_rel_relkind(table) != RELKIND_PARTITIONED_TABLE)
						drop_all_under(table);
				}
				break;

			case AT_AttachPartition:
				adoptable =
					marks_of_attached(castNode(PartitionCmd, command->def));
				break;
			case AT_ClusterOn:
				adoptable = qb_mark_list(altered_table(statement));
				break;
			default:
				break;
		}
	}
	return adoptable;
}

/*
 * A partitioned index adopts any live index that matches, and an invalid one
 * makes it invalid too.  To drop ours would lock readers out until the user's
 * build ends, so make them dead; the statement's lock keeps writers away.
 */
List *
qb_guard_before_partitioned_index(const IndexStmt *statement)
{
	Oid relid = RangeVarGetRelidExtended(statement->relation, ShareLock, 0,
										 RangeVarCallbackOwnsRelation, NULL);
	List *marks;

	(void) find_all_inheritors(relid, ShareLock, NULL);
	marks = qb_guard_marks_under(relid);
	foreach_ptr(QbMark, mark, marks)
	{
		if (!mark->is_valid)
			qb_object_kill(mark);
	}
	return marks;
}

/* Give it the name that the server would have given a new one. */
static void
name_after_parent(const QbMark *mark)
{
	Oid index = mark->object.objectId;
	Oid parent = get_partition_parent(index, true);
	StringInfo columns = makeStringInfo();
	const char *column;

	for (AttrNumber i = 1; (column = get_attname(parent, i, true)); i++)
		appendStringInfo(columns, "%s%s", i > 1 ? "_" : "", column);
	RenameRelationInternal(index,
						   ChooseRelationName(get_rel_name(mark->leaf),
											  columns->data, "idx",
											  get_rel_namespace(index), false),
						   true, true);
	CommandCounterIncrement();
}

/*
 * The user relies on an index that is part of theirs, or orders their table.
 */
void
qb_guard_give_up_adopted(List *marks, bool was_named)
{
	foreach_ptr(QbMark, mark, marks)
	{
		Oid index = mark->object.objectId;

		if (!qb_object_is_index(mark) || !mark->is_valid ||
			!(get_rel_relispartition(index) || get_index_isclustered(index)))
			continue;
		qb_object_hand_over(mark);
		if (!was_named && get_rel_relispartition(index))
			name_after_parent(mark);
	}
}

static bool
shows_constants(const QbMark *mark)
{
	HeapTuple tuple;
	Datum predicate;
	bool is_null;
	bool shows;

	if (!qb_object_is_index(mark))
		return false;
	tuple =
		SearchSysCache1(INDEXRELID, ObjectIdGetDatum(mark->object.objectId));
	if (!HeapTupleIsValid(tuple))
		return false;
	predicate =
		SysCacheGetAttr(INDEXRELID, tuple, Anum_pg_index_indpred, &is_null);
	shows = !is_null && qb_fit_holds_constants(
							stringToNode(TextDatumGetCString(predicate)));
	ReleaseSysCache(tuple);
	return shows;
}

/* An index left behind by its table would block DROP TABLESPACE. */
static bool
is_stranded(const QbMark *mark)
{
	Oid tablespace;

	if (!qb_object_is_index(mark))
		return false;
	tablespace = get_rel_tablespace(mark->object.objectId);
	return OidIsValid(tablespace) &&
		   tablespace != get_rel_tablespace(mark->leaf) &&
		   has_privs_of_role(GetUserId(), qb_table_owner(mark->leaf));
}

static void
drop_those(List *marks, bool (*must_go)(const QbMark *mark))
{
	foreach_ptr(QbMark, mark, marks)
	{
		if (must_go(mark))
			qb_guard_drop_from_leaf(mark->leaf, mark->id);
	}
}

/* IF EXISTS may have skipped the statement, and with it all its checks. */
static void
drop_from_attached(const AlterTableStmt *statement,
				   const PartitionCmd *command)
{
	Oid partition = RangeVarGetRelid(command->name, NoLock, true);

	if (OidIsValid(altered_table(statement)) &&
		has_privs_of_role(GetUserId(), qb_table_owner(partition)))
		drop_all_under(partition);
}

bool
qb_guard_adds_constraint(const AlterTableStmt *statement)
{
	foreach_node(AlterTableCmd, command, statement->cmds)
	{
		if (command->subtype == AT_AddConstraint)
			return true;
	}
	return false;
}

/*
 * pg_repack begins by locking the table, which cuts short a build or a drop of
 * ours.  It does not rebuild an invalid index, so writes would go on into one
 * whose entries point at the old file.
 */
void
qb_guard_after_lock(const LockStmt *statement)
{
	if (statement->mode != AccessExclusiveLock)
		return;

	foreach_node(RangeVar, name, statement->relations)
	{
		Oid table = RangeVarGetRelid(name, NoLock, true);

		if (!qb_repack_is_under_way(table))
			continue;
		foreach_ptr(QbMark, mark, qb_mark_list(table))
		{
			if (mark->is_valid)
				continue;

			/* LOCK runs without a snapshot. */
			PushActiveSnapshot(GetTransactionSnapshot());
			qb_object_drop(mark, 0);
			PopActiveSnapshot();
		}
	}
}

void
qb_guard_after_move_all(void)
{
	drop_those(qb_mark_list_all(), is_stranded);
}

void
qb_guard_after_alter_table(const AlterTableStmt *statement)
{
	foreach_node(AlterTableCmd, command, statement->cmds)
	{
		switch (command->subtype)
		{
				/*
				 * What was measured on the table alone says nothing of its new
				 * root.
				 */
			case AT_AttachPartition:
				drop_from_attached(statement,
								   castNode(PartitionCmd, command->def));
				break;
			case AT_EnableRowSecurity:
				drop_those(qb_guard_marks_under(altered_table(statement)),
						   shows_constants);
				break;
			case AT_SetTableSpace:
				drop_those(qb_mark_list(altered_table(statement)),
						   is_stranded);
				break;

			/*
			 * Statistics that stayed with the old owner would block DROP ROLE.
			 */
			case AT_ChangeOwner:
				qb_object_follow_owner(altered_table(statement));
				break;
			default:
				break;
		}
	}
}
