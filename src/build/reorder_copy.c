/*
 * reorder_copy.c
 *	  Making a sorted copy of a table and of its indexes.
 *
 * The copy is made of stand-ins: relations that only this transaction sees,
 * and that it may therefore lock as strongly as the server's builders want.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/multixact.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/toast_internals.h"
#include "access/xact.h"
#include "catalog/pg_am.h"
#include "commands/cluster.h"
#include "parser/parse_utilcmd.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "base/compat.h"
#include "build/reorder_internal.h"
#include "build/step.h"

/* The statement that would index the order's columns, and do nothing else. */
static IndexStmt *
parse_order(const char *sql)
{
	IndexStmt *index = (IndexStmt *) qb_step_parse(sql, T_IndexStmt);

	if (index->indexIncludingParams != NIL || index->options != NIL ||
		index->tableSpace != NULL || index->whereClause != NULL)
		ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR),
				errmsg("an ordering must be a list of columns"));
	return index;
}

/*
 * The server's sort reads its keys from an index's catalog entry.  The
 * stand-in has the table's column numbers, so an empty index on it will do.
 */
static Oid
create_sort_index(Oid heap, const char *definition)
{
	char *sql =
		psprintf("CREATE INDEX ON stand_in USING btree %s", definition);
	IndexStmt *index = transformIndexStmt(heap, parse_order(sql), sql);

	return DefineIndex(heap, index, InvalidOid, InvalidOid, InvalidOid, -1,
					   false, false, false, true, true)
		.objectId;
}

/*
 * How to build the index without checking its constraint, which the rows
 * satisfy already.
 */
static IndexInfo *
unchecked_index_info(Relation index)
{
	IndexInfo *info = BuildIndexInfo(index);

	info->ii_Unique = false;
	info->ii_ExclusionOps = NULL;
	info->ii_ExclusionProcs = NULL;
	info->ii_ExclusionStrats = NULL;
	return info;
}

/* An empty index on heap whose pages will be laid out as the original's. */
static Oid
create_index_stand_in(Relation heap, Oid original)
{
	Relation index = index_open(original, NoLock);
	IndexInfo *info = unchecked_index_info(index);
	HeapTuple class = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(original));
	Datum *opclass_options = palloc0(sizeof(Datum) * info->ii_NumIndexAttrs);
	List *columns = NIL;
	bool isnull;
	oidvector *opclasses = (oidvector *) DatumGetPointer(SysCacheGetAttr(
		INDEXRELID, index->rd_indextuple, Anum_pg_index_indclass, &isnull));
	Datum options =
		SysCacheGetAttr(RELOID, class, Anum_pg_class_reloptions, &isnull);
	Oid stand_in;

	for (int i = 0; i < info->ii_NumIndexAttrs; i++)
	{
		columns = lappend(columns, psprintf("column_%d", i + 1));
		opclass_options[i] = get_attoptions(original, (int16) (i + 1));
	}
	stand_in = index_create(heap, psprintf("pg_temp_%u", original), InvalidOid,
							InvalidOid, InvalidOid, InvalidOid, info, columns,
							index->rd_rel->relam, index->rd_rel->reltablespace,
							index->rd_indcollation, opclasses->values,
							opclass_options, index->rd_indoption, NULL,
							isnull ? (Datum) 0 : options,
							INDEX_CREATE_SKIP_BUILD, 0, false, true, NULL);

	index_close(index, NoLock);
	return stand_in;
}

/*
 * The server assumes that no other snapshot matters to a table created in this
 * transaction.  Have it treat the stand-in as an older table with new files,
 * which it will become.
 */
static void
respect_other_snapshots(Relation heap)
{
	RelationAssumeNewRelfilelocator(heap);
	heap->rd_createSubid = InvalidSubTransactionId;
}

/* Create every stand-in, empty.  The originals are filled in and locked. */
void
qb_reorder_create_stand_ins(QbRewrite *rewrite, const char *definition)
{
	Oid table = rewrite->heap.original;
	Relation heap;

	rewrite->heap.stand_in =
		make_new_heap(table, get_rel_tablespace(table), HEAP_TABLE_AM_OID,
					  get_rel_persistence(table), ExclusiveLock);
	rewrite->sort_index =
		create_sort_index(rewrite->heap.stand_in, definition);
	CommandCounterIncrement();

	heap = table_open(rewrite->heap.stand_in, AccessExclusiveLock);
	respect_other_snapshots(heap);
	rewrite->toast.stand_in = heap->rd_rel->reltoastrelid;
	if (OidIsValid(rewrite->toast.stand_in))
		rewrite->toast_index.stand_in = toast_get_valid_index(
			rewrite->toast.stand_in, AccessExclusiveLock);
	foreach_ptr(QbStandIn, index, rewrite->indexes)
		index->stand_in = create_index_stand_in(heap, index->original);
	table_close(heap, NoLock);
}

/* Freeze all that can be frozen, but never move a horizon backwards. */
static void
choose_horizons(QbRewrite *rewrite, Relation table)
{
	VacuumParams eager = {0};
	struct VacuumCutoffs cutoffs;

	vacuum_get_cutoffs(table, &eager, &cutoffs);
	rewrite->oldest_xmin = cutoffs.OldestXmin;
	rewrite->frozen_xid =
		TransactionIdPrecedes(cutoffs.FreezeLimit, table->rd_rel->relfrozenxid)
			? table->rd_rel->relfrozenxid
			: cutoffs.FreezeLimit;
	rewrite->min_multi =
		MultiXactIdPrecedes(cutoffs.MultiXactCutoff, table->rd_rel->relminmxid)
			? table->rd_rel->relminmxid
			: cutoffs.MultiXactCutoff;
}

/* Copy the live rows in order.  Gives up if a snapshot may need others. */
void
qb_reorder_copy_rows(QbRewrite *rewrite)
{
	Relation table = table_open(rewrite->heap.original, NoLock);
	Relation copy = table_open(rewrite->heap.stand_in, NoLock);
	Relation order = index_open(rewrite->sort_index, NoLock);
	double kept = 0;
	double removed = 0;
	double recently_dead = 0;

	/*
	 * The TOAST table will keep its OID and get the stand-in's files.  Values
	 * then keep their identifiers, and row versions go on sharing them.
	 */
	if (OidIsValid(rewrite->toast.stand_in))
		copy->rd_toastoid = rewrite->toast.original;

	choose_horizons(rewrite, table);
	qb_reorder_start_writeback(copy);
	table_relation_copy_for_cluster(
		table, copy, order, true, rewrite->oldest_xmin, &rewrite->frozen_xid,
		&rewrite->min_multi, &kept, &removed, &recently_dead);
	qb_reorder_stop_writeback();

	copy->rd_toastoid = InvalidOid;
	index_close(order, NoLock);
	table_close(copy, NoLock);
	table_close(table, NoLock);

	/*
	 * The server's copy of a dead row no longer says that its key is gone, so
	 * an old snapshot's foreign-key check would accept it.  And its TOAST
	 * values are written as live, which no vacuum would ever remove.
	 */
	if (recently_dead > 0)
		qb_reorder_stop_if(QB_DEAD_ROWS_DOUBT);
}

/* Fill a stand-in index.  The TOAST files must have been swapped. */
void
qb_reorder_build_index(const QbRewrite *rewrite, const QbStandIn *index)
{
	Relation heap = table_open(rewrite->heap.stand_in, NoLock);
	Relation copy = index_open(index->stand_in, NoLock);

	/* The copy has no HOT chains, so every snapshot can use this index. */
	qb_reorder_start_writeback(copy);
	index_build(heap, copy, BuildIndexInfo(copy), true, true);
	qb_reorder_stop_writeback();

	index_close(copy, NoLock);
	table_close(heap, NoLock);
}
