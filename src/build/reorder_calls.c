/*
 * reorder_calls.c
 *	  Would rebuilding or analyzing a table compute something else than its
 *	  users' sessions do?
 *
 * A function may be labelled immutable and still depend on search_path or
 * DateStyle, and ours are not the users'.  An index that we rebuilt with it
 * would miss rows and admit duplicates.  So only the server's own functions
 * are believed, and the compiled code behind an extension's operators.
 *
 * Definitions are read from the catalogs: the relation cache would fold their
 * constants, and so make the very calls in question.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/dependency.h"
#include "catalog/pg_amproc.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_range.h"
#include "catalog/pg_statistic_ext.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/catcache.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "base/compat.h"
#include "build/reorder_internal.h"

/* Only a superuser installs such a function, and its authors chose its label.
 */
static bool
is_compiled_into_extension(Oid function)
{
	HeapTuple tuple = SearchSysCacheCopy1(PROCOID, ObjectIdGetDatum(function));
	Oid language = HeapTupleIsValid(tuple)
					   ? ((Form_pg_proc) GETSTRUCT(tuple))->prolang
					   : InvalidOid;

	return (language == ClanguageId || language == INTERNALlanguageId) &&
		   OidIsValid(getExtensionOfObject(ProcedureRelationId, function));
}

/* For a function behind an operator, an operator class or a type. */
static bool
is_doubtful_support(Oid function, void *unused)
{
	return function >= FirstNormalObjectId &&
		   !is_compiled_into_extension(function);
}

/* For a function that an expression names, or casts with. */
static bool
is_doubtful_call(Oid function, void *unused)
{
	switch (function)
	{
		/* These are labelled immutable, but print as settings say. */
		case F_BYTEAOUT:
		case F_FLOAT4OUT:
		case F_FLOAT8OUT:
		case F_BOX_OUT:
		case F_CIRCLE_OUT:
		case F_LINE_OUT:
		case F_LSEG_OUT:
		case F_PATH_OUT:
		case F_POINT_OUT:
		case F_POLY_OUT:
		case F_INTERVAL_OUT:
		case F_XML_OUT:
		case F_QUOTE_IDENT:
			return true;
		default:
			return function >= FirstNormalObjectId;
	}
}

static bool is_doubtful_type(Oid type);

static bool
is_doubtful_class(Oid opclass)
{
	Oid type = get_opclass_input_type(opclass);
	CatCList *support = SearchSysCacheList3(
		AMPROCNUM, ObjectIdGetDatum(get_opclass_family(opclass)),
		ObjectIdGetDatum(type), ObjectIdGetDatum(type));
	bool doubtful = false;

	for (int i = 0; i < support->n_members && !doubtful; i++)
		doubtful = is_doubtful_support(
			((Form_pg_amproc) GETSTRUCT(&support->members[i]->tuple))->amproc,
			NULL);
	ReleaseSysCacheList(support);
	return doubtful;
}

static bool
is_doubtful_range(Oid type)
{
	HeapTuple tuple = SearchSysCacheCopy1(RANGETYPE, ObjectIdGetDatum(type));
	Form_pg_range range;

	if (!HeapTupleIsValid(tuple))
		return true;
	range = (Form_pg_range) GETSTRUCT(tuple);
	return is_doubtful_support(range->rngcanonical, NULL) ||
		   is_doubtful_support(range->rngsubdiff, NULL) ||
		   is_doubtful_class(range->rngsubopc) ||
		   is_doubtful_type(range->rngsubtype);
}

static bool
has_doubtful_field(Oid type)
{
	TupleDesc row = lookup_rowtype_tupdesc_copy(type, -1);

	for (int i = 0; i < row->natts; i++)
		if (!TupleDescAttr(row, i)->attisdropped &&
			is_doubtful_type(TupleDescAttr(row, i)->atttypid))
			return true;
	return false;
}

/* Built-in code compares arrays, rows and ranges as their parts' types say. */
static bool
is_doubtful_type(Oid type)
{
	const TypeCacheEntry *entry;

	check_stack_depth();
	type = getBaseType(type);
	entry = lookup_type_cache(type, TYPECACHE_CMP_PROC | TYPECACHE_HASH_PROC);
	if (is_doubtful_support(entry->cmp_proc, NULL) ||
		is_doubtful_support(entry->hash_proc, NULL))
		return true;

	switch (entry->typtype)
	{
		case TYPTYPE_COMPOSITE:
			return has_doubtful_field(type);
		case TYPTYPE_RANGE:
			return is_doubtful_range(type);
		case TYPTYPE_MULTIRANGE:
			return is_doubtful_range(get_multirange_range(type));
		default:
			type = get_element_type(type);
			return OidIsValid(type) && is_doubtful_type(type);
	}
}

static bool
is_doubtful_node(Node *node, void *unused)
{
	if (node == NULL)
		return false;

	switch (nodeTag(node))
	{
		/* A domain's checks may call anything, and XML obeys xmlbinary. */
		case T_CoerceToDomain:
		case T_XmlExpr:
			return true;

		case T_FuncExpr:
		case T_CoerceViaIO:
			if (check_functions_in_node(node, is_doubtful_call, NULL) ||
				is_doubtful_type(exprType(node)))
				return true;
			break;

		case T_Var:
		case T_Const:
			if (is_doubtful_type(exprType(node)))
				return true;
			break;

		default:
			if (QB_IS_SQL_JSON(node) ||
				check_functions_in_node(node, is_doubtful_support, NULL))
				return true;
			break;
	}
	return expression_tree_walker(node, is_doubtful_node, NULL);
}

static bool
is_doubtful_column(int cache, HeapTuple row, AttrNumber column)
{
	bool isnull;
	Datum stored = SysCacheGetAttr(cache, row, column, &isnull);

	return !isnull &&
		   is_doubtful_node(stringToNode(TextDatumGetCString(stored)), NULL);
}

/* For a pg_index row. */
bool
qb_reorder_index_has_doubtful_call(HeapTuple row)
{
	Form_pg_index index = (Form_pg_index) GETSTRUCT(row);
	bool isnull;
	const oidvector *opclasses = (oidvector *) DatumGetPointer(
		SysCacheGetAttr(INDEXRELID, row, Anum_pg_index_indclass, &isnull));

	for (int i = 0; i < index->indnkeyatts; i++)
	{
		AttrNumber column = index->indkey.values[i];

		if (is_doubtful_class(opclasses->values[i]) ||
			(column != InvalidAttrNumber &&
			 is_doubtful_type(get_atttype(index->indrelid, column))))
			return true;
	}
	return is_doubtful_column(INDEXRELID, row, Anum_pg_index_indexprs) ||
		   is_doubtful_column(INDEXRELID, row, Anum_pg_index_indpred);
}

/* The name of a statistics object on the table that has one, or NULL. */
char *
qb_reorder_statistics_with_doubtful_call(Oid relid)
{
	Relation catalog = table_open(StatisticExtRelationId, AccessShareLock);
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple row;
	char *name = NULL;

	ScanKeyInit(&key, Anum_pg_statistic_ext_stxrelid, BTEqualStrategyNumber,
				F_OIDEQ, ObjectIdGetDatum(relid));
	scan = systable_beginscan(catalog, StatisticExtRelidIndexId, true, NULL, 1,
							  &key);
	while (name == NULL && HeapTupleIsValid(row = systable_getnext(scan)))
		if (is_doubtful_column(STATEXTOID, row,
							   Anum_pg_statistic_ext_stxexprs))
			name = pstrdup(
				NameStr(((Form_pg_statistic_ext) GETSTRUCT(row))->stxname));
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return name;
}
