/*
 * install.c
 *	  Whether the extension is preloaded, created and up to date.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_extension.h"
#include "commands/extension.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "base/install.h"

static bool preloaded = false;
static bool created = false;

/* "created" holds while these two are equal. */
static uint64 changes_seen = 1;
static uint64 changes_checked = 0;

PG_FUNCTION_INFO_V1(qb_warn_unless_preloaded);

static void
note_function_change(Datum arg, int cache, uint32 hash)
{
	changes_seen++;
}

void
qb_install_init(void)
{
	preloaded = process_shared_preload_libraries_in_progress;

	/*
	 * pg_extension sends no invalidations in older servers, but our functions
	 * come and go with the extension, and theirs reach standbys too.
	 */
	CacheRegisterSyscacheCallback(PROCOID, note_function_change, 0);
}

bool
qb_install_preloaded(void)
{
	return preloaded;
}

static pg_noinline void
look_up_extension(void)
{
	uint64 changes = changes_seen;

	created = OidIsValid(get_extension_oid(QB_EXTENSION_NAME, true));
	changes_checked = changes;
}

bool
qb_install_created(void)
{
	if (unlikely(changes_checked != changes_seen))
		look_up_extension();
	return created;
}

bool
qb_install_was_created(void)
{
	return created;
}

/* The version of our SQL objects in this database, or NULL if it has none. */
static char *
installed_version(void)
{
	Relation catalog = table_open(ExtensionRelationId, AccessShareLock);
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;
	char *version = NULL;
	bool isnull;

	ScanKeyInit(&key, Anum_pg_extension_extname, BTEqualStrategyNumber,
				F_NAMEEQ, CStringGetDatum(QB_EXTENSION_NAME));
	scan =
		systable_beginscan(catalog, ExtensionNameIndexId, true, NULL, 1, &key);
	tuple = systable_getnext(scan);
	if (HeapTupleIsValid(tuple))
		version = TextDatumGetCString(
			heap_getattr(tuple, Anum_pg_extension_extversion,
						 RelationGetDescr(catalog), &isnull));
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);

	return version;
}

static void
report_not_preloaded(int elevel)
{
	ereport(
		elevel, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
		errmsg("query_booster is not preloaded"),
		errhint(
			"Add \"query_booster\" to \"shared_preload_libraries\" in postgresql.conf and restart the server."));
}

void
qb_install_require(void)
{
	char *version;

	if (!preloaded)
		report_not_preloaded(ERROR);

	version = installed_version();
	if (version == NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("query_booster is not created in this database"),
				errhint("Run CREATE EXTENSION query_booster."));
	if (strcmp(version, QB_VERSION) != 0 &&
		strcmp(version, QB_PREVIOUS_VERSION) != 0)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg(
				"query_booster's library is version %s, but its SQL objects are version %s",
				QB_VERSION, version),
			errhint(
				"Run ALTER EXTENSION query_booster UPDATE. If the library is the older, restart the server to load the new one."));
}

/* Called by the install script, which must succeed either way. */
Datum
qb_warn_unless_preloaded(PG_FUNCTION_ARGS)
{
	if (!preloaded)
		report_not_preloaded(WARNING);
	PG_RETURN_VOID();
}
