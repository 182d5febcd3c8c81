/*
 * guard_depend.c
 *	  Dropping those of our objects that depend on what a user is changing.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/dependency.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_class.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_shdepend.h"
#include "catalog/pg_statistic_ext.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/fmgroids.h"
#include "utils/syscache.h"

#include "base/compat.h"
#include "build/object.h"
#include "build/remains.h"
#include "worker/guard_internal.h"

void
qb_guard_drop_from_leaf(Oid leaf, int id)
{
	foreach_ptr(QbMark, mark, qb_mark_list(leaf))
	{
		if (mark->id == id)
			qb_object_drop(mark, 0);
	}
}

/* Copies of the pg_depend rows that refer to the object or any part of it. */
static List *
list_dependents(Oid classid, Oid objectid)
{
	Relation catalog = table_open(DependRelationId, AccessShareLock);
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple tuple;
	List *dependents = NIL;

	ScanKeyInit(&keys[0], Anum_pg_depend_refclassid, BTEqualStrategyNumber,
				F_OIDEQ, ObjectIdGetDatum(classid));
	ScanKeyInit(&keys[1], Anum_pg_depend_refobjid, BTEqualStrategyNumber,
				F_OIDEQ, ObjectIdGetDatum(objectid));
	scan = systable_beginscan(catalog, DependReferenceIndexId, true, NULL,
							  lengthof(keys), keys);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
		dependents = lappend(dependents, GETSTRUCT(heap_copytuple(tuple)));
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return dependents;
}

static void
drop_if_ours(const FormData_pg_depend *dependent)
{
	QbMark *mark;

	if (dependent->classid != RelationRelationId &&
		dependent->classid != StatisticExtRelationId)
		return;
	mark = qb_mark_read(dependent->classid, dependent->objid);
	if (mark != NULL)
		qb_guard_drop_from_leaf(mark->leaf, mark->id);
}

void
qb_guard_clear_column(Oid relid, AttrNumber column)
{
	qb_remains_mark(relid);
	foreach_ptr(FormData_pg_depend, dependent,
				list_dependents(RelationRelationId, relid))
	{
		if (dependent->refobjsubid == column)
			drop_if_ours(dependent);
	}
}

/* Drop what of ours would block a drop of the object and its parts. */
static void
clear_object(Oid classid, Oid objectid, ObjectAddresses *seen)
{
	ObjectAddress object;

	check_stack_depth();
	ObjectAddressSet(object, classid, objectid);

	/* Our objects go with a table, and depend on no other relation. */
	if (classid == RelationRelationId || object_address_present(&object, seen))
		return;
	add_exact_object_address(&object, seen);

	foreach_ptr(FormData_pg_depend, dependent,
				list_dependents(classid, objectid))
	{
		if (dependent->deptype == DEPENDENCY_NORMAL)
			drop_if_ours(dependent);
		else
			clear_object(dependent->classid, dependent->objid, seen);
	}
}

static bool
owns_schema_of(const ObjectAddress *object)
{
	Oid schema = get_object_namespace(object);

	return OidIsValid(schema) &&
		   has_privs_of_role(GetUserId(),
							 GetSysCacheOid1(NAMESPACEOID,
											 Anum_pg_namespace_nspowner,
											 ObjectIdGetDatum(schema)));
}

static bool
we_may_depend_on(ObjectType type)
{
	return type == OBJECT_EXTENSION || type == OBJECT_SCHEMA ||
		   type == OBJECT_TYPE || type == OBJECT_DOMAIN ||
		   type == OBJECT_COLLATION || type == OBJECT_OPCLASS ||
		   type == OBJECT_OPFAMILY;
}

void
qb_guard_before_drop(const DropStmt *statement)
{
	List *targets = NIL;

	if (statement->behavior == DROP_CASCADE ||
		!we_may_depend_on(statement->removeType))
		return;

	/* Lock and check them all, as the statement will, before touching any. */
	foreach_ptr(Node, name, statement->objects)
	{
		ObjectAddress *target = palloc(sizeof(ObjectAddress));
		Relation unused;

		*target =
			get_object_address(statement->removeType, name, &unused,
							   AccessExclusiveLock, statement->missing_ok);
		if (!OidIsValid(target->objectId))
			continue;
		if (!owns_schema_of(target))
			check_object_ownership(GetUserId(), statement->removeType, *target,
								   name, NULL);
		targets = lappend(targets, target);
	}

	foreach_ptr(ObjectAddress, target, targets)
	{
		clear_object(target->classId, target->objectId,
					 new_object_addresses());
	}
}

static void
clear_objects_owned_by(Oid role)
{
	Relation catalog = table_open(SharedDependRelationId, AccessShareLock);
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&keys[0], Anum_pg_shdepend_refclassid, BTEqualStrategyNumber,
				F_OIDEQ, ObjectIdGetDatum(AuthIdRelationId));
	ScanKeyInit(&keys[1], Anum_pg_shdepend_refobjid, BTEqualStrategyNumber,
				F_OIDEQ, ObjectIdGetDatum(role));
	scan = systable_beginscan(catalog, SharedDependReferenceIndexId, true,
							  NULL, lengthof(keys), keys);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		Form_pg_shdepend owned = (Form_pg_shdepend) GETSTRUCT(tuple);

		if (owned->dbid == MyDatabaseId &&
			owned->deptype == SHARED_DEPENDENCY_OWNER)
			clear_object(owned->classid, owned->objid, new_object_addresses());
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
}

void
qb_guard_before_drop_owned(const DropOwnedStmt *statement)
{
	List *roles = NIL;

	if (statement->behavior == DROP_CASCADE)
		return;

	foreach_node(RoleSpec, name, statement->roles)
	{
		roles = lappend_oid(roles, get_rolespec_oid(name, false));
		if (!has_privs_of_role(GetUserId(), llast_oid(roles)))
			return;
	}
	foreach_oid(role, roles)
	{
		clear_objects_owned_by(role);
	}
}
