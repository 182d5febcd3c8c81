/*
 * brakes.c
 *	  Reasons not to start heavy work now.
 */
#include "postgres.h"

#include <sys/statvfs.h>

#include "access/xlog_internal.h"
#include "common/relpath.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "base/compat.h"
#include "base/settings.h"
#include "base/table.h"
#include "build/brakes.h"
#include "build/repack.h"
#include "build/replication.h"

/* What is written, its sort files and its WAL may all share one disk. */
#define QB_DISK_COPIES 3

/* Left for everyone else: this much, or a tenth of a smaller disk. */
#define QB_DISK_RESERVE_BYTES (INT64CONST(1024) * 1024 * 1024)

static char *
pretty(int64 bytes)
{
	return TextDatumGetCString(
		DirectFunctionCall1(pg_size_pretty, Int64GetDatum(bytes)));
}

static char *
check_disk(const char *path, int64 bytes)
{
	struct statvfs disk;
	int64 available;
	int64 needed;

	if (statvfs(path, &disk) != 0)
		return psprintf("free disk space could not be read: %m");

	available = (int64) (disk.f_bavail * disk.f_frsize);
	needed = QB_DISK_COPIES * bytes +
			 Min(QB_DISK_RESERVE_BYTES,
				 (int64) (disk.f_blocks * disk.f_frsize) / 10);
	if (available >= needed)
		return NULL;
	return psprintf("it needs %s of free disk space, and there is %s",
					pretty(needed), pretty(available));
}

static char *
check_disks(List *relids, int64 bytes)
{
	List *tablespaces = list_make1_oid(MyDatabaseTableSpace);

	foreach_oid(relid, relids)
	{
		Oid tablespace = get_rel_tablespace(relid);

		if (OidIsValid(tablespace))
			tablespaces = list_append_unique_oid(tablespaces, tablespace);
	}
	foreach_oid(tablespace, tablespaces)
	{
		char *reason =
			check_disk(GetDatabasePath(MyDatabaseId, tablespace), bytes);

		if (reason != NULL)
			return reason;
	}
	return check_disk(XLOGDIR, bytes / QB_DISK_COPIES);
}

/* The bytes go to the tablespaces of the relations in beside. */
static char *
check(Oid relid, List *beside, int64 bytes)
{
	int64 table_bytes = qb_table_bytes(relid);
	char *repack = qb_repack_obstacle(relid);
	int64 lag_bytes;

	if (repack != NULL)
		return repack;
	if (table_bytes > (int64) qb_max_table_size_mb * 1024 * 1024)
		return psprintf(
			"the table takes %s, more than query_booster.max_table_size",
			pretty(table_bytes));

	PushActiveSnapshot(GetTransactionSnapshot());
	lag_bytes = qb_replication_lag_bytes();
	PopActiveSnapshot();
	if (lag_bytes > (int64) qb_max_replication_lag_kb * 1024)
		return psprintf(
			"a replica is %s behind, more than query_booster.max_replication_lag",
			pretty(lag_bytes));

	return check_disks(beside, bytes);
}

char *
qb_brakes_check(Oid relid, int64 bytes)
{
	return check(relid, qb_table_leaves(relid), bytes);
}

char *
qb_brakes_check_copy(Oid leaf)
{
	List *parts = qb_table_parts(leaf);
	int64 bytes = 0;

	foreach_oid(part, parts)
		bytes += qb_table_file_bytes(part);
	return check(leaf, parts, bytes);
}
