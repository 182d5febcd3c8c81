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
#include "storage/procarray.h"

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

static void
note_if_erased(TransactionId xid, TransactionId horizon, TransactionId *newest)
{
	if (TransactionIdIsNormal(xid) && TransactionIdPrecedes(xid, horizon) &&
		TransactionIdFollows(xid, *newest))
		*newest = xid;
}

static void
note_erased_on_page(Page page, TransactionId frozen_before,
					TransactionId dead_before, TransactionId *newest)
{
	OffsetNumber last = PageGetMaxOffsetNumber(page);

	for (OffsetNumber offset = FirstOffsetNumber; offset <= last; offset++)
	{
		HeapTupleHeader tuple = tuple_at(page, offset);

		if (tuple == NULL || HeapTupleHeaderXminInvalid(tuple))
			continue;
		note_if_erased(HeapTupleHeaderGetXmin(tuple), frozen_before, newest);
		if (!HeapTupleHeaderIsOnlyLocked(tuple))
			note_if_erased(HeapTupleHeaderGetUpdateXid(tuple), dead_before,
						   newest);
	}
}

/*
 * The newest transaction of which the copy keeps no trace, having frozen what
 * it inserted or left out what it deleted; invalid if no standby could care.
 * Standbys were told about an all-visible page when it became so.  Call this
 * after the index builds, each of which left out what had died by its start.
 */
TransactionId
qb_reorder_newest_erased_xid(const QbRewrite *rewrite)
{
	Relation table = table_open(rewrite->heap.original, NoLock);
	BlockNumber blocks = XLogStandbyInfoActive() && RelationIsPermanent(table)
							 ? RelationGetNumberOfBlocks(table)
							 : 0;
	BufferAccessStrategy ring = GetAccessStrategy(BAS_BULKREAD);
	Buffer map = InvalidBuffer;
	TransactionId newest = InvalidTransactionId;
	TransactionId dead_before = GetOldestNonRemovableTransactionId(table);

	if (TransactionIdPrecedes(dead_before, rewrite->oldest_xmin))
		dead_before = rewrite->oldest_xmin;
	for (BlockNumber block = 0; block < blocks; block++)
	{
		Buffer buffer;

		CHECK_FOR_INTERRUPTS();
		if (VM_ALL_VISIBLE(table, block, &map))
			continue;
		buffer =
			ReadBufferExtended(table, MAIN_FORKNUM, block, RBM_NORMAL, ring);
		LockBuffer(buffer, BUFFER_LOCK_SHARE);
		note_erased_on_page(BufferGetPage(buffer), rewrite->oldest_xmin,
							dead_before, &newest);
		UnlockReleaseBuffer(buffer);
	}

	if (BufferIsValid(map))
		ReleaseBuffer(map);
	FreeAccessStrategy(ring);
	table_close(table, NoLock);
	return newest;
}

/*
 * A snapshot on a standby that does not see newest_erased as finished would
 * get wrong answers from the copy.  Make it a recovery conflict, as VACUUM
 * would.  The record borrowed here is the one that replays as nothing else.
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
