/*
 * schedule.c
 *	  Which database the launcher visits next.
 *
 * The schedule is in the launcher's own memory, so it holds any number of
 * databases.  A new launcher starts afresh, with a visit to each.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_database.h"
#include "storage/lmgr.h"
#include "utils/fmgroids.h"
#include "utils/hsearch.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "base/settings.h"
#include "base/statefile.h"
#include "worker/health.h"
#include "worker/schedule.h"
#include "workload/store.h"

typedef struct Database
{
	Oid oid;
	TimestampTz due;		/* since when it needs a visit, or 0 */
	TimestampTz visited_at; /* naptime counts from here */
	TimestampTz listed_at;	/* when pg_database last had it */
	bool lacks_extension;
} Database;

static HTAB *databases;
static TimestampTz last_listing;

static Database *
find_or_add(Oid oid)
{
	Database *database;
	bool found;

	if (databases == NULL)
	{
		HASHCTL info = {.keysize = sizeof(Oid), .entrysize = sizeof(Database)};

		databases = hash_create("query_booster schedule", 64, &info,
								HASH_ELEM | HASH_BLOBS);
	}

	database = hash_search(databases, &oid, HASH_ENTER, &found);
	if (!found)
		*database = (Database){.oid = oid, .visited_at = last_listing};
	return database;
}

static void
make_due(Database *database, TimestampTz due)
{
	if (due != 0 && (database->due == 0 || due < database->due))
		database->due = due;
}

/*
 * Start a transaction and open pg_database, or return NULL: the launcher is
 * also the watchdog, and must not wait.  It has no database of its own, and
 * therefore no indexes and no catalog cache.
 */
static Relation
open_database_catalog(void)
{
	StartTransactionCommand();
	if (ConditionalLockRelationOid(DatabaseRelationId, AccessShareLock))
		return table_open(DatabaseRelationId, NoLock);
	CommitTransactionCommand();
	return NULL;
}

static void
close_database_catalog(Relation catalog, SysScanDesc scan)
{
	systable_endscan(scan);
	table_close(catalog, NoLock);
	CommitTransactionCommand();
}

static bool
accepts_workers(const FormData_pg_database *form)
{
	return form->datallowconn && !form->datistemplate &&
		   form->datconnlimit != DATCONNLIMIT_INVALID_DB;
}

static bool
list_databases(TimestampTz now)
{
	Relation catalog = open_database_catalog();
	SysScanDesc scan;
	HeapTuple tuple;

	if (catalog == NULL)
		return false;

	scan = systable_beginscan(catalog, InvalidOid, false, NULL, 0, NULL);
	while ((tuple = systable_getnext(scan)) != NULL)
	{
		Form_pg_database form = (Form_pg_database) GETSTRUCT(tuple);
		Database *database = find_or_add(form->oid);

		if (database->listed_at == 0 && accepts_workers(form))
			make_due(database, now);
		database->listed_at = now;
	}
	close_database_catalog(catalog, scan);
	return true;
}

static void
forget_dropped_databases(void)
{
	HASH_SEQ_STATUS scan;
	Database *database;

	hash_seq_init(&scan, databases);
	while ((database = hash_seq_search(&scan)) != NULL)
	{
		if (database->listed_at == last_listing)
			continue;
		qb_store_reset(database->oid);
		qb_statefile_remove_database(database->oid);
		qb_health_forget(database->oid);
		hash_search(databases, &database->oid, HASH_REMOVE, NULL);
	}
}

void
qb_schedule_refresh(void)
{
	TimestampTz now = GetCurrentTimestamp();
	List *changed = qb_store_take_changed_databases();

	/* Some may have been dropped since a launcher last looked. */
	if (last_listing == 0)
		changed = list_concat(changed, qb_statefile_list_databases());

	/* Before the listing, so that what it lacks is dropped rather than new. */
	foreach_oid(oid, changed)
		make_due(find_or_add(oid), now);

	if (!list_databases(now))
		return;
	last_listing = now;
	forget_dropped_databases();
}

void
qb_schedule_revisit_all(void)
{
	TimestampTz now = GetCurrentTimestamp();
	HASH_SEQ_STATUS scan;
	Database *database;

	if (databases == NULL)
		return;

	hash_seq_init(&scan, databases);
	while ((database = hash_seq_search(&scan)) != NULL)
		if (!database->lacks_extension)
			make_due(database, now);
}

void
qb_schedule_note(const QbReport *report)
{
	Database *database = find_or_add(report->database);

	make_due(database, report->due);
	if (report->visited)
	{
		database->visited_at = GetCurrentTimestamp();
		database->lacks_extension = !report->installed;
	}
}

Oid
qb_schedule_next(TimestampTz *when)
{
	Oid next = InvalidOid;
	HASH_SEQ_STATUS scan;
	Database *database;

	if (databases == NULL)
		return InvalidOid;

	hash_seq_init(&scan, databases);
	while ((database = hash_seq_search(&scan)) != NULL)
	{
		TimestampTz rested_at =
			TimestampTzPlusMilliseconds(database->visited_at, qb_naptime_ms);
		TimestampTz ready_at = Max(database->due, rested_at);

		if (database->due != 0 && (!OidIsValid(next) || ready_at < *when))
		{
			next = database->oid;
			*when = ready_at;
		}
	}
	return next;
}

bool
qb_schedule_begin_visit(Oid database)
{
	Relation catalog = open_database_catalog();
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;
	bool accepts;

	find_or_add(database)->due = 0;
	if (catalog == NULL)
	{
		qb_schedule_retry(database, TimestampTzPlusMilliseconds(
										GetCurrentTimestamp(), qb_naptime_ms));
		return false;
	}

	ScanKeyInit(&key, Anum_pg_database_oid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(database));
	scan = systable_beginscan(catalog, InvalidOid, false, NULL, 1, &key);
	tuple = systable_getnext(scan);
	accepts =
		tuple != NULL && accepts_workers((Form_pg_database) GETSTRUCT(tuple));
	close_database_catalog(catalog, scan);

	return accepts;
}

void
qb_schedule_retry(Oid database, TimestampTz when)
{
	make_due(find_or_add(database), when);
}
