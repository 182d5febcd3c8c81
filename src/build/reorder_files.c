/*
 * reorder_files.c
 *	  A rewrite's files: getting them onto the disk, and off it after a crash.
 *
 * The server forgets the files of a transaction that crashes, which for a
 * rewrite is a whole copy of the table.  So we list them in a state file.
 */
#include "postgres.h"

#include <fcntl.h>
#include <unistd.h>

#include "access/genam.h"
#include "access/relation.h"
#include "access/table.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "access/xloginsert.h"
#include "catalog/pg_control.h"
#include "catalog/storage.h"
#include "libpq/pqformat.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/smgr.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/snapmgr.h"
#include "utils/timeout.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "base/statefile.h"
#include "build/reorder.h"
#include "build/reorder_internal.h"

#define RECORD_VERSION 1
#define WRITEBACK_INTERVAL_MS 20

/* The file being filled.  Belongs to the timer's handler while it runs. */
static struct
{
	TimeoutId timer;
	char path[MAXPGPATH];
	size_t base_length; /* of the path without a segment number */
	int segment;
} writeback = {.timer = MAX_TIMEOUTS};

static bool has_recorded = false;

static char *
record_name(void)
{
	return psprintf("%u.rewrite", MyDatabaseId);
}

/* Durably list the files that these relations have now. */
void
qb_reorder_record_files(List *relids)
{
	StringInfoData record;

	initStringInfo(&record);
	foreach_oid(relid, relids)
	{
		Relation relation = relation_open(relid, AccessShareLock);

		pq_sendint32(&record, relation->rd_locator.spcOid);
		pq_sendint32(&record, relation->rd_locator.relNumber);
		relation_close(relation, NoLock);
	}

	/* Or a crash could let the server hand out these numbers again. */
	XLogFlush(XactLastRecEnd);
	qb_statefile_write(record_name(), RECORD_VERSION, &record, ERROR);
	has_recorded = true;
}

/*
 * A rollback does not flush its WAL record, without which recovery would bring
 * the files back.  Nor does it say where that record ends, hence one of ours.
 */
static void
remove_record(void)
{
	char filler = 0;

	XLogBeginInsert();
	XLogRegisterData(&filler, sizeof(filler));
	XLogFlush(XLogInsert(RM_XLOG_ID, XLOG_NOOP));
	qb_statefile_remove(record_name());
}

/* The transaction has ended, and removed the files that it had no use for. */
void
qb_reorder_forget_files(void)
{
	if (has_recorded)
		remove_record();
	has_recorded = false;
}

/* Has any transaction, finished or not, given this number to a relation? */
static bool
is_in_use(RelFileLocator file)
{
	Relation catalog = table_open(RelationRelationId, AccessShareLock);
	SnapshotData dirty;
	ScanKeyData key;
	SysScanDesc scan;
	bool found;

	InitDirtySnapshot(dirty);
	ScanKeyInit(&key, Anum_pg_class_relfilenode, BTEqualStrategyNumber,
				F_OIDEQ, ObjectIdGetDatum(file.relNumber));
	scan = systable_beginscan(catalog, ClassTblspcRelfilenodeIndexId, true,
							  &dirty, 1, &key);
	found = HeapTupleIsValid(systable_getnext(scan));
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);

	/* A dirty scan can miss a row that is updated meanwhile; this cannot. */
	AcceptInvalidationMessages();
	InvalidateCatalogSnapshot();
	return found ||
		   OidIsValid(RelidByRelfilenumber(file.spcOid, file.relNumber));
}

/* Leave it to the commit, whose record makes standbys remove theirs too. */
static void
remove_at_commit(RelFileLocator file)
{
	RelationData orphan = {.rd_locator = file,
						   .rd_backend = INVALID_PROC_NUMBER};

	if (!smgrexists(smgropen(file, INVALID_PROC_NUMBER), MAIN_FORKNUM))
		return;
	ereport(
		LOG,
		errmsg(
			"query_booster: removing \"%s\", left by an interrupted rewrite",
			QB_RELATION_PATH(file)));
	(void) GetCurrentTransactionId();
	RelationDropStorage(&orphan);
}

void
qb_reorder_sweep(void)
{
	MemoryContext caller = CurrentMemoryContext;
	StringInfo record = qb_statefile_read(record_name(), RECORD_VERSION);

	if (record == NULL)
		return;

	StartTransactionCommand();
	while (record->cursor < record->len)
	{
		Oid tablespace = pq_getmsgint(record, 4);
		RelFileLocator file = {tablespace, MyDatabaseId,
							   pq_getmsgint(record, 4)};

		if (!is_in_use(file))
			remove_at_commit(file);
	}
	CommitTransactionCommand();
	MemoryContextSwitchTo(caller);
	remove_record();
}

/* Runs in a signal handler.  Failure costs nothing but a longer sync. */
static void
write_back(void)
{
#ifdef HAVE_SYNC_FILE_RANGE
	int saved_errno = errno;
	int fd;

	/*
	 * A busy disk makes us wait, so not with a lightweight lock, which others
	 * may need.  Each of those is one hold-off; the server's handler is one.
	 */
	if (InterruptHoldoffCount > 1 || CritSectionCount > 0)
		return;

	fd = open(writeback.path, O_RDONLY | O_CLOEXEC);
	if (fd >= 0)
	{
		bool is_full = lseek(fd, 0, SEEK_END) == (off_t) RELSEG_SIZE * BLCKSZ;

		(void) sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE);
		close(fd);
		if (is_full)
		{
			writeback.path[writeback.base_length] = '.';
			pg_ltoa(++writeback.segment,
					&writeback.path[writeback.base_length + 1]);
		}
	}
	errno = saved_errno;
#endif
}

/*
 * The server's bulk writers end with a sync that cannot be cancelled, while a
 * user may be waiting for our lock.  Keep it short by having the kernel write
 * the file as it grows.  They offer no callback, hence the timer.
 */
void
qb_reorder_start_writeback(Relation relation)
{
	if (!enableFsync || !RelationIsPermanent(relation))
		return;
	if (writeback.timer == MAX_TIMEOUTS)
		writeback.timer = RegisterTimeout(USER_TIMEOUT, write_back);

	writeback.base_length =
		strlcpy(writeback.path, QB_RELATION_PATH(relation->rd_locator),
				sizeof(writeback.path));
	writeback.segment = 0;
	enable_timeout_every(writeback.timer, GetCurrentTimestamp(),
						 WRITEBACK_INTERVAL_MS);
}

void
qb_reorder_stop_writeback(void)
{
	if (writeback.timer != MAX_TIMEOUTS)
		disable_timeout(writeback.timer, false);
}

/* Under wal_level = minimal it is the commit that syncs new files. */
static void
sync_files(Relation relation)
{
	for (ForkNumber fork = 0; fork <= MAX_FORKNUM; fork++)
	{
		BlockNumber blocks;

		if (!smgrexists(RelationGetSmgr(relation), fork))
			continue;

		/* Unlike FlushRelationBuffers(), this can be cancelled. */
		blocks = smgrnblocks(RelationGetSmgr(relation), fork);
		qb_reorder_start_writeback(relation);
		for (BlockNumber block = 0; block < blocks; block++)
		{
			Buffer buffer =
				PrefetchBuffer(relation, fork, block).recent_buffer;

			CHECK_FOR_INTERRUPTS();
			if (!BufferIsValid(buffer) ||
				!ReadRecentBuffer(relation->rd_locator, fork, block, buffer))
				continue;
			LockBuffer(buffer, BUFFER_LOCK_SHARE);
			FlushOneBuffer(buffer);
			UnlockReleaseBuffer(buffer);
		}
		qb_reorder_stop_writeback();
		smgrimmedsync(RelationGetSmgr(relation), fork);
	}
}

/* Do now the writing that the commit would do with readers locked out. */
void
qb_reorder_flush_files(List *relids)
{
	XLogFlush(XactLastRecEnd);
	foreach_oid(relid, relids)
	{
		Relation relation = relation_open(relid, NoLock);

		if (RelationIsPermanent(relation) && !RelationNeedsWAL(relation))
			sync_files(relation);
		relation_close(relation, NoLock);
	}
}
