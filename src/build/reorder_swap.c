/*
 * reorder_swap.c
 *	  Giving the stand-ins' files to the user's relations.
 *
 * Only the file number and the freeze horizons change in a user's catalog
 * rows, by ordinary updates.  Until the commit, everyone else reads the old
 * rows and so the old files.  What the server later updates in place lands on
 * our own versions of those rows, and goes with them in a rollback.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/indexing.h"
#include "catalog/objectaccess.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/syscache.h"

#include "base/compat.h"
#include "build/reorder_internal.h"

/* A copy of the relation's pg_class row, locked until store_class(). */
static HeapTuple
fetch_class(Oid relid)
{
	HeapTuple row = SearchSysCacheLockedCopy1(RELOID, ObjectIdGetDatum(relid));

	if (!HeapTupleIsValid(row))
		elog(ERROR, "cache lookup failed for relation %u", relid);
	return row;
}

static void
store_class(HeapTuple row)
{
	Relation catalog = table_open(RelationRelationId, RowExclusiveLock);
	ItemPointerData old_version = row->t_self;

	CatalogTupleUpdate(catalog, &old_version, row);
	UnlockTuple(catalog, &old_version, InplaceUpdateTupleLock);
	table_close(catalog, RowExclusiveLock);
}

/*
 * Whether a change is WAL-logged under wal_level = minimal depends on the
 * relation cache knowing whose files are new in this transaction.
 */
static void
tell_relcache(const QbStandIn *pair)
{
	Relation original = relation_open(pair->original, NoLock);
	Relation stand_in = relation_open(pair->stand_in, NoLock);

	RelationAssumeNewRelfilelocator(original);
	stand_in->rd_createSubid = InvalidSubTransactionId;
	stand_in->rd_newRelfilelocatorSubid = InvalidSubTransactionId;
	stand_in->rd_firstRelfilelocatorSubid = InvalidSubTransactionId;

	/* Neither may keep a handle that is about to be the other's. */
	RelationCloseSmgr(original);
	RelationCloseSmgr(stand_in);

	relation_close(stand_in, NoLock);
	relation_close(original, NoLock);
}

/* Exchange the files of a pair, whose original's row has been fetched. */
static void
swap_files_in(HeapTuple row, const QbStandIn *pair, const QbRewrite *rewrite)
{
	HeapTuple stand_in_row = fetch_class(pair->stand_in);
	Form_pg_class original = (Form_pg_class) GETSTRUCT(row);
	Form_pg_class stand_in = (Form_pg_class) GETSTRUCT(stand_in_row);
	Oid old_file = original->relfilenode;

	if (original->reltablespace != stand_in->reltablespace ||
		original->relpersistence != stand_in->relpersistence)
		elog(ERROR, "the copy of relation %u is stored differently",
			 pair->original);

	original->relfilenode = stand_in->relfilenode;
	stand_in->relfilenode = old_file;
	if (original->relkind != RELKIND_INDEX)
	{
		original->relfrozenxid = rewrite->frozen_xid;
		original->relminmxid = rewrite->min_multi;
	}
	store_class(row);
	store_class(stand_in_row);
	InvokeObjectPostAlterHookArg(RelationRelationId, pair->original, 0,
								 InvalidOid, true);
	tell_relcache(pair);
	CommandCounterIncrement();
}

static void
swap_files(const QbStandIn *pair, const QbRewrite *rewrite)
{
	swap_files_in(fetch_class(pair->original), pair, rewrite);
}

/* From here on, this transaction can follow the copy's TOAST pointers. */
void
qb_reorder_swap_toast(const QbRewrite *rewrite)
{
	if (!OidIsValid(rewrite->toast.stand_in))
		return;
	swap_files(&rewrite->toast, rewrite);
	swap_files(&rewrite->toast_index, rewrite);
}

/*
 * GRANT takes no lock on a table, and would fail on finding that we have
 * updated the row it waited for.  It does take this lock first, and reads the
 * row again once it has it.
 */
static void
hold_class_row(QbRewrite *rewrite, HeapTuple row)
{
	SET_LOCKTAG_TUPLE(rewrite->class_row, MyDatabaseId, RelationRelationId,
					  ItemPointerGetBlockNumber(&row->t_self),
					  ItemPointerGetOffsetNumber(&row->t_self));
	(void) LockAcquire(&rewrite->class_row, InplaceUpdateTupleLock, true,
					   false);
}

static void
drop_relation(Oid relid)
{
	ObjectAddress object;

	ObjectAddressSet(object, RelationRelationId, relid);
	performDeletion(&object, DROP_RESTRICT, PERFORM_DELETION_INTERNAL);
}

/* Swap the heap and the indexes; the old files will go at the commit. */
void
qb_reorder_swap_table(QbRewrite *rewrite)
{
	HeapTuple row = fetch_class(rewrite->heap.original);

	hold_class_row(rewrite, row);
	if (!OidIsValid(rewrite->toast.stand_in))
		((Form_pg_class) GETSTRUCT(row))->reltoastrelid = InvalidOid;
	swap_files_in(row, &rewrite->heap, rewrite);
	foreach_ptr(QbStandIn, index, rewrite->indexes)
		swap_files(index, rewrite);
	drop_relation(rewrite->heap.stand_in);
}

/*
 * Drop a TOAST table that only dropped columns needed.  This takes the
 * strongest lock on it, and so waits until readers are locked out.
 */
void
qb_reorder_drop_shed_toast(const QbRewrite *rewrite)
{
	if (!OidIsValid(rewrite->toast.original) ||
		OidIsValid(rewrite->toast.stand_in))
		return;
	deleteDependencyRecordsFor(RelationRelationId, rewrite->toast.original,
							   false);
	CommandCounterIncrement();
	drop_relation(rewrite->toast.original);
}
