/*
 * fit_shown.c
 *	  The values of a column that the catalog shows to everyone anyway.
 *
 * They are the labels of an enum, and the constants in the defaults and checks
 * of the column and of its domain.  Values are compared as they are printed,
 * since a default or a check may have them under another type.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "catalog/partition.h"
#include "catalog/pg_attrdef.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "advise/fit_internal.h"
#include "base/compat.h"

static String *
print(Oid type, Datum value)
{
	Oid output;
	bool is_varlena;

	getTypeOutputInfo(type, &output, &is_varlena);
	return makeString(OidOutputFunctionCall(output, value));
}

List *
qb_fit_printed_values(const Const *constant)
{
	Oid element_type = get_base_element_type(constant->consttype);
	List *values = NIL;
	ArrayIterator elements;
	Datum element;
	bool is_null;

	if (constant->constisnull)
		return NIL;
	if (!OidIsValid(element_type))
		return list_make1(print(constant->consttype, constant->constvalue));

	elements = array_create_iterator(DatumGetArrayTypeP(constant->constvalue),
									 0, NULL);
	while (array_iterate(elements, &element, &is_null))
		if (!is_null)
			values = lappend(values, print(element_type, element));
	return values;
}

static bool
collect_values(Node *node, List **values)
{
	if (node == NULL)
		return false;
	if (IsA(node, Const) && qb_fit_expression_is_safe(node))
		*values = list_concat(*values, qb_fit_printed_values((Const *) node));
	return expression_tree_walker(node, collect_values, values);
}

/* A catalog of expressions, with an index whose first column is the owner. */
typedef struct Source
{
	Oid catalog;
	Oid index;
	AttrNumber owner;
	AttrNumber expression;
} Source;

static const Source table_checks = {
	ConstraintRelationId, ConstraintRelidTypidNameIndexId,
	Anum_pg_constraint_conrelid, Anum_pg_constraint_conbin};
static const Source domain_checks = {
	ConstraintRelationId, ConstraintTypidIndexId, Anum_pg_constraint_contypid,
	Anum_pg_constraint_conbin};
static const Source column_defaults = {
	AttrDefaultRelationId, AttrDefaultIndexId, Anum_pg_attrdef_adrelid,
	Anum_pg_attrdef_adbin};

/* This reads the catalog, as a parent or a domain may not be locked. */
static List *
read_expressions(const Source *source, Oid owner, AttrNumber default_of)
{
	Relation catalog = table_open(source->catalog, AccessShareLock);
	List *expressions = NIL;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&key, source->owner, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(owner));
	scan = systable_beginscan(catalog, source->index, true, NULL, 1, &key);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		bool is_null;
		Datum tree = heap_getattr(tuple, source->expression,
								  RelationGetDescr(catalog), &is_null);

		if (!is_null &&
			(source != &column_defaults ||
			 ((Form_pg_attrdef) GETSTRUCT(tuple))->adnum == default_of))
			expressions =
				lappend(expressions, stringToNode(TextDatumGetCString(tree)));
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return expressions;
}

static List *
expressions_on_column(Oid relid, AttrNumber column)
{
	List *expressions = read_expressions(&column_defaults, relid, column);

	foreach_ptr(Node, check, read_expressions(&table_checks, relid, 0))
	{
		Bitmapset *columns = NULL;

		pull_varattnos(check, 1, &columns);
		if (bms_is_member(column - FirstLowInvalidHeapAttributeNumber,
						  columns))
			expressions = lappend(expressions, check);
	}
	return expressions;
}

bool
qb_fit_catalog_shows(Oid relid, const Var *column, const Const *constant)
{
	const char *name = get_attname(relid, column->varattno, false);
	List *expressions = NIL;
	List *shown = NIL;

	foreach_oid(table, lcons_oid(relid, get_partition_ancestors(relid)))
		expressions =
			list_concat(expressions,
						expressions_on_column(table, get_attnum(table, name)));
	if (get_typtype(column->vartype) == TYPTYPE_DOMAIN)
		expressions = lappend(
			list_concat(expressions,
						read_expressions(&domain_checks, column->vartype, 0)),
			get_typdefault(column->vartype));

	(void) collect_values((Node *) expressions, &shown);
	return list_difference(qb_fit_printed_values(constant), shown) == NIL;
}
