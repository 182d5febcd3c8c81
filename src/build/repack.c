/*
 * repack.c
 *	  Noticing that pg_repack is at work on a table.
 *
 * In every mode it holds an advisory lock from start to end, to keep other
 * repacks away.  Unlike its trigger, that does not outlive a repack that was
 * killed.  We only look: to take the lock for a moment could make one fail.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "storage/lock.h"
#include "utils/lsyscache.h"

#include "base/compat.h"
#include "base/table.h"
#include "build/repack.h"

/* The first half of its key.  The second is the table's OID, made signed. */
#define REPACK_LOCK_CLASS 16185446

/* How pg_advisory_lock() tags a key of two integers. */
#define TWO_PART_KEY 2

bool
qb_repack_is_under_way(Oid leaf)
{
	LOCKTAG lock;

	SET_LOCKTAG_ADVISORY(lock, MyDatabaseId, REPACK_LOCK_CLASS,
						 leaf + (uint32) PG_INT32_MIN, TWO_PART_KEY);
	if (LockWaiterCount(&lock) > 0)
		return true;
	return get_rel_namespace(leaf) == get_namespace_oid("repack", true) &&
		   OidIsValid(get_extension_oid("pg_repack", true));
}

char *
qb_repack_obstacle(Oid relid)
{
	foreach_oid(leaf, qb_table_leaves(relid))
	{
		if (qb_repack_is_under_way(leaf))
			return pstrdup("pg_repack is at work on the table");
	}
	return NULL;
}
