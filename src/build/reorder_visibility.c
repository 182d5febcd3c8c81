/*
 * reorder_visibility.c
 *	  The copy's visibility map, and the snapshots that the copy cannot serve.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/htup_details.h"
#include "access/nbtxlog.h"
#include "access/visibilitymap.h"
#include "access/xlog.h"
#include "access/xloginsert.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"

#include "base/compat.h"
#include "build/reorder_internal.h"

/* The tuple at offset, or NULL if that line pointer has none. */
static HeapTupleHeader
tuple_at(Page page, OffsetNumber offset)
{
	ItemId item = PageGetItemId(page, offset);

	return ItemIdIsNormal(item) ? (HeapTupleHeader) PageGetItem(page, item)
								: NULL;
}

static bool
is_all_frozen(Page page)
{
	OffsetNumber last = PageGetMaxOffsetNumber(page);

	for (OffsetNumber offset = FirstOffsetNumber; offset <= last; offset++)
	{
		HeapTupleHeader tuple = tuple_at(page, offset);

		if (tuple == NULL || !HeapTupleHeaderXminFrozen(tuple) ||
			heap_tuple_needs_eventual_freeze(tuple))
			return false;
	}
	return true;
}

/*
 * Fill in the copy's visibility map; returns whether it covers every page.
 * The copy froze each row that everyone can see, so the pages to mark are
 * those with only frozen rows, and marking them conflicts with no snapshot.
 */
bool
qb_reorder_map_visibility(const QbRewrite *rewrite)
{
	Relation heap = table_open(rewrite->heap.stand_in, NoLock);
	BlockNumber blocks = RelationGetNumberOfBlocks(heap);
	BufferAccessStrategy ring = GetAccessStrategy(BAS_BULKWRITE);
	Buffer map = InvalidBuffer;
	bool complete = true;

	/* Without WAL, what we write here has to be synced before the commit. */
	if (!RelationNeedsWAL(heap))
		qb_reorder_start_writeback(heap);
	for (BlockNumber block = 0; block < blocks; block++)
	{
		Buffer buffer;

		CHECK_FOR_INTERRUPTS();
		visibilitymap_pin(heap, block, &map);
		buffer =
			ReadBufferExtended(heap, MAIN_FORKNUM, block, RBM_NORMAL, ring);
		LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);
		if (is_all_frozen(BufferGetPage(buffer)))
		{
			PageSetAllVisible(BufferGetPage(buffer));
			MarkBufferDirty(buffer);
			visibilitymap_set(heap, block, buffer, InvalidXLogRecPtr, map,
							  InvalidTransactionId, VISIBILITYMAP_VALID_BITS);
		}
		else
			complete = false;
		UnlockReleaseBuffer(buffer);
	}

	qb_reorder_stop_writeback();
	if (BufferIsValid(map))
		ReleaseBuffer(map);
	FreeAccessStrategy(ring);
	table_close(heap, NoLock);
	return complete;
}

/* The transaction of interest in a row version, or an invalid one. */
typedef TransactionId (*RowProbe)(HeapTuple tuple, Buffer buffer,
								  TransactionId horizon);

static TransactionId
newer_of(TransactionId a, TransactionId b)
{
	return TransactionIdFollows(a, b) ? a : b;
}

static TransactionId
newest_on_page(Relation table, Buffer buffer, RowProbe probe,
			   TransactionId horizon)
{
	Page page = BufferGetPage(buffer);
	OffsetNumber last = PageGetMaxOffsetNumber(page);
	TransactionId newest = InvalidTransactionId;

	for (OffsetNumber offset = FirstOffsetNumber; offset <= last; offset++)
	{
		HeapTupleData tuple = {
			.t_len = ItemIdGetLength(PageGetItemId(page, offset)),
			.t_tableOid = RelationGetRelid(table),
			.t_data = tuple_at(page, offset)};

		ItemPointerSet(&tuple.t_self, BufferGetBlockNumber(buffer), offset);
		if (tuple.t_data != NULL)
			newest = newer_of(newest, probe(&tuple, buffer, horizon));
	}
	return newest;
}

/* The newest that probe finds on the pages that are not all-visible. */
static TransactionId
newest_in_table(Relation table, RowProbe probe, TransactionId horizon)
{
	BlockNumber blocks = RelationGetNumberOfBlocks(table);
	BufferAccessStrategy ring = GetAccessStrategy(BAS_BULKREAD);
	Buffer map = InvalidBuffer;
	TransactionId newest = InvalidTransactionId;

	for (BlockNumber block = 0; block < blocks; block++)
	{
		Buffer buffer;

		CHECK_FOR_INTERRUPTS();
		if (VM_ALL_VISIBLE(table, block, &map))
			continue;
		buffer =
			ReadBufferExtended(table, MAIN_FORKNUM, block, RBM_NORMAL, ring);
		LockBuffer(buffer, BUFFER_LOCK_SHARE);
		newest =
			newer_of(newest, newest_on_page(table, buffer, probe, horizon));
		UnlockReleaseBuffer(buffer);
	}

	if (BufferIsValid(map))
		ReleaseBuffer(map);
	FreeAccessStrategy(ring);
	return newest;
}

static TransactionId
deleter_of(HeapTuple tuple, Buffer buffer, TransactionId unused)
{
	TransactionId deleter = InvalidTransactionId;

	(void) HeapTupleSatisfiesVacuumHorizon(tuple, buffer, &deleter);
	return deleter;
}

/* The last to commit a delete or update whose old row is still there. */
TransactionId
qb_reorder_newest_deleter(Relation table)
{
	return newest_in_table(table, deleter_of, InvalidTransactionId);
}

static TransactionId
erased_from(HeapTuple tuple, Buffer buffer, TransactionId horizon)
{
	TransactionId deleter = deleter_of(tuple, buffer, horizon);
	TransactionId inserter = HeapTupleHeaderGetXmin(tuple->t_data);

	if (HeapTupleHeaderXminInvalid(tuple->t_data) ||
		!TransactionIdIsNormal(inserter) ||
		!TransactionIdPrecedes(inserter, horizon))
		return deleter;
	return newer_of(inserter, deleter);
}

/*
 * The newest transaction of which the copy keeps no trace, having frozen what
 * it inserted or left out what it deleted; invalid if no standby could care.
 * Standbys were told about an all-visible page when it became so.
 */
TransactionId
qb_reorder_newest_erased_xid(const QbRewrite *rewrite)
{
	Relation table = table_open(rewrite->heap.original, NoLock);
	TransactionId newest = InvalidTransactionId;

	if (XLogStandbyInfoActive() && RelationIsPermanent(table))
		newest = newest_in_table(table, erased_from, rewrite->oldest_xmin);
	table_close(table, NoLock);
	return newest;
}

/*
 * A snapshot on a standby that does not see newest_erased as finished would
 * get wrong answers from the copy.  Make it a recovery conflict, as VACUUM
 * would, for the standbys that we know nothing of.  The record borrowed here
 * is the one that replays as nothing else.
 */
void
qb_reorder_warn_standbys(Oid relid, TransactionId newest_erased)
{
	FullTransactionId next = ReadNextFullTransactionId();
	uint32 age = XidFromFullTransactionId(next) - newest_erased;
	Relation table = table_open(relid, NoLock);
	xl_btree_reuse_page conflict = {
		table->rd_locator, 0,
		FullTransactionIdFromU64(U64FromFullTransactionId(next) - age)};

	XLogBeginInsert();
	XLogRegisterData((char *) &conflict, SizeOfBtreeReusePage);
	XLogInsert(RM_BTREE_ID, XLOG_BTREE_REUSE_PAGE);
	table_close(table, NoLock);
}
