/*
 * table.c
 *	  Facts about users' tables.  None of these raises for a dropped table.
 */
#include "postgres.h"

#include <sys/stat.h>

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/transam.h"
#include "catalog/dependency.h"
#include "catalog/partition.h"
#include "catalog/pg_am.h"
#include "catalog/pg_class.h"
#include "catalog/pg_index.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_subscription_rel.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "base/compat.h"
#include "base/settings.h"
#include "base/table.h"

/* Copy the fixed part of the relation's pg_class row, unless it is gone. */
static bool
read_class(Oid relid, FormData_pg_class *class)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));

	if (!HeapTupleIsValid(tuple))
		return false;
	memcpy(class, GETSTRUCT(tuple), CLASS_TUPLE_SIZE);
	ReleaseSysCache(tuple);
	return true;
}

static bool
holds_rows(char relkind)
{
	return relkind == RELKIND_RELATION || relkind == RELKIND_MATVIEW;
}

Oid
qb_table_root(Oid relid)
{
	List *ancestors;

	if (!get_rel_relispartition(relid))
		return relid;
	ancestors = get_partition_ancestors(relid);
	return ancestors != NIL ? llast_oid(ancestors) : relid;
}

List *
qb_table_leaves(Oid relid)
{
	char relkind = get_rel_relkind(relid);
	List *leaves = NIL;

	if (relkind != RELKIND_PARTITIONED_TABLE)
		return holds_rows(relkind) ? list_make1_oid(relid) : NIL;

	foreach_oid(member, find_all_inheritors(relid, NoLock, NULL))
	{
		if (holds_rows(get_rel_relkind(member)))
			leaves = lappend_oid(leaves, member);
	}
	return leaves;
}

List *
qb_table_indexes(Oid relid)
{
	Relation catalog = table_open(IndexRelationId, AccessShareLock);
	List *indexes = NIL;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&key, Anum_pg_index_indrelid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(relid));
	scan =
		systable_beginscan(catalog, IndexIndrelidIndexId, true, NULL, 1, &key);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
		indexes = lappend_oid(indexes,
							  ((Form_pg_index) GETSTRUCT(tuple))->indexrelid);
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return indexes;
}

List *
qb_table_parts(Oid leaf)
{
	FormData_pg_class class;

	if (!read_class(leaf, &class))
		return NIL;
	return list_concat(lcons_oid(leaf, qb_table_indexes(leaf)),
					   qb_table_parts(class.reltoastrelid));
}

char *
qb_table_name(Oid relid)
{
	FormData_pg_class class;
	char *schema;

	if (!read_class(relid, &class))
		return NULL;
	schema = get_namespace_name(class.relnamespace);
	if (schema == NULL)
		return NULL;
	return quote_qualified_identifier(schema, NameStr(class.relname));
}

Oid
qb_table_owner(Oid relid)
{
	FormData_pg_class class;

	return read_class(relid, &class) ? class.relowner : InvalidOid;
}

/* Unlike pg_relation_size(), this does not wait behind a user's DDL. */
int64
qb_table_file_bytes(Oid relid)
{
	LOCAL_FCINFO(call, 1);
	Datum result;
	char *path;
	struct stat status;
	int64 bytes = 0;

	InitFunctionCallInfoData(*call, NULL, 1, InvalidOid, NULL, NULL);
	call->args[0] = (NullableDatum){ObjectIdGetDatum(relid), false};
	result = pg_relation_filepath(call);
	if (call->isnull)
		return 0;

	path = TextDatumGetCString(result);
	for (int segment = 0;; segment++)
	{
		if (stat(segment == 0 ? path : psprintf("%s.%d", path, segment),
				 &status) != 0)
			return bytes;
		bytes += status.st_size;
		if (status.st_size < (int64) RELSEG_SIZE * BLCKSZ)
			return bytes;
	}
}

int64
qb_table_bytes(Oid relid)
{
	int64 bytes = 0;

	foreach_oid(leaf, qb_table_leaves(relid))
		bytes += qb_table_file_bytes(leaf);
	return bytes;
}

int64
qb_table_database_bytes(void)
{
	Relation catalog = table_open(RelationRelationId, AccessShareLock);
	SysScanDesc scan =
		systable_beginscan(catalog, InvalidOid, false, NULL, 0, NULL);
	HeapTuple tuple;
	int64 pages = 0;

	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		Form_pg_class class = (Form_pg_class) GETSTRUCT(tuple);

		if (class->oid >= FirstNormalObjectId &&
			class->relpersistence != RELPERSISTENCE_TEMP &&
			(holds_rows(class->relkind) ||
			 class->relkind == RELKIND_TOASTVALUE))
			pages += (BlockNumber) class->relpages;
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);

	return pages * BLCKSZ;
}

/*
 * Has the catalog a row for the table, that passes the test if there is one?
 */
static bool
has_row(Oid catalog_id, Oid index, AttrNumber column, Oid relid,
		bool (*test)(HeapTuple row))
{
	Relation catalog = table_open(catalog_id, AccessShareLock);
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple row;
	bool found = false;

	ScanKeyInit(&key, column, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(relid));
	scan = systable_beginscan(catalog, index, true, NULL, 1, &key);
	while (!found && HeapTupleIsValid(row = systable_getnext(scan)))
		found = test == NULL || test(row);
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return found;
}

static bool
identifies_rows(HeapTuple row)
{
	Form_pg_index index = (Form_pg_index) GETSTRUCT(row);

	return index->indisvalid && index->indimmediate &&
		   (index->indisprimary || index->indisreplident);
}

/*
 * A subscription that has no key to find rows by takes whatever index there
 * is. On one that is half built it fails, or misses rows and loses their
 * changes.
 */
static bool
is_subscribed_without_key(Oid relid, bool is_partition)
{
	foreach_oid(
		table,
		lcons_oid(relid, is_partition ? get_partition_ancestors(relid) : NIL))
	{
		if (has_row(SubscriptionRelRelationId,
					SubscriptionRelSrrelidSrsubidIndexId,
					Anum_pg_subscription_rel_srrelid, table, NULL))
			return !has_row(IndexRelationId, IndexIndrelidIndexId,
							Anum_pg_index_indrelid, relid, identifies_rows);
	}
	return false;
}

const char *
qb_table_refusal(Oid relid)
{
	FormData_pg_class class;

	if (!read_class(relid, &class))
		return "the table no longer exists";
	if (relid < FirstNormalObjectId)
		return "it is a system table";
	if (class.relkind == RELKIND_VIEW)
		return "it is a view";
	if (class.relkind == RELKIND_FOREIGN_TABLE)
		return "it is a foreign table";
	if (!holds_rows(class.relkind) &&
		class.relkind != RELKIND_PARTITIONED_TABLE)
		return "it is not a table";
	if (class.relpersistence == RELPERSISTENCE_TEMP)
		return "it is a temporary table";
	if (OidIsValid(class.relam) && class.relam != HEAP_TABLE_AM_OID)
		return "its access method is not heap";
	if (OidIsValid(getExtensionOfObject(RelationRelationId, relid)))
		return "it belongs to an extension";
	if (qb_settings_excludes(relid))
		return "it is excluded by query_booster.exclude";
	if (QB_SUBSCRIBER_USES_ANY_INDEX &&
		is_subscribed_without_key(relid, class.relispartition))
		return "it is subscribed and has no primary key, so replication would use a half-built index";
	return NULL;
}

double
qb_table_catalog_rows(Oid relid)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	double rows;

	if (!HeapTupleIsValid(tuple))
		return 0;
	rows = ((Form_pg_class) GETSTRUCT(tuple))->reltuples;
	ReleaseSysCache(tuple);
	return Max(rows, 0);
}
