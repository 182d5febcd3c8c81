/*
 * reorder_doubt.c
 *	  What the catalogs say against rewriting a table.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/reloptions.h"
#include "catalog/pg_am.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "base/compat.h"
#include "base/table.h"
#include "build/reorder.h"
#include "build/reorder_internal.h"
#include "build/step.h"
#include "registry/mark.h"

#define DOUBTFUL_CALL                                                         \
	"\"%s\" calls a function that may give other results outside its users' " \
	"sessions"

/* Why this part of a table, if it is an index, rules out a rewrite. */
static const char *
index_refusal(Oid relid)
{
	HeapTuple tuple = SearchSysCacheCopy1(INDEXRELID, ObjectIdGetDatum(relid));
	Form_pg_index index;

	if (!HeapTupleIsValid(tuple))
		return NULL;
	index = (Form_pg_index) GETSTRUCT(tuple);
	if (index->indisclustered)
		return "its owner has chosen an order with CLUSTER";
	if (!index->indisvalid)
		return "it has an invalid index";

	/* Such an index might keep state outside the files that we swap. */
	if (get_rel_relam(relid) >= FirstNormalObjectId)
		return "it has an index whose access method is not built in";
	return NULL;
}

static bool
is_user_catalog(HeapTuple class)
{
	bool isnull;
	Datum stored =
		SysCacheGetAttr(RELOID, class, Anum_pg_class_reloptions, &isnull);
	StdRdOptions *options = (StdRdOptions *) heap_reloptions(
		RELKIND_RELATION, isnull ? (Datum) 0 : stored, false);

	return options != NULL && options->user_catalog_table;
}

const char *
qb_reorder_refusal(Oid leaf)
{
	HeapTuple tuple = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(leaf));
	const char *refusal = qb_table_refusal(leaf);
	Form_pg_class class;

	if (refusal != NULL)
		return refusal;
	if (!HeapTupleIsValid(tuple))
		return "the table no longer exists";

	class = (Form_pg_class) GETSTRUCT(tuple);
	if (class->relkind == RELKIND_MATVIEW)
		return "a materialized view is put in order by its query";
	if (class->relkind != RELKIND_RELATION)
		return "it holds no rows of its own";
	if (is_user_catalog(tuple))
		return "logical decoding reads it as a catalog";

	foreach_oid(part, qb_table_parts(leaf))
		if (refusal == NULL)
			refusal = index_refusal(part);
	return refusal;
}

List *
qb_reorder_columns(const char *definition)
{
	char *sql = psprintf("CREATE INDEX ON t %s", definition);

	return castNode(IndexStmt, qb_step_parse(sql, T_IndexStmt))->indexParams;
}

/*
 * A BRIN index is only as good as the order of the rows, and no statistic
 * shows whether it is: equal values may lie together without being sorted.
 * Ours are for known statements, which are measured in the new order.
 */
static bool
relies_on_other_order(Form_pg_index index, const char *definition)
{
	const IndexElem *leading;

	if (get_rel_relam(index->indexrelid) != BRIN_AM_OID ||
		qb_mark_read(RelationRelationId, index->indexrelid) != NULL)
		return false;

	leading = linitial(qb_reorder_columns(definition));
	return index->indnatts > 1 || leading->name == NULL ||
		   index->indkey.values[0] !=
			   get_attnum(index->indrelid, leading->name);
}

/* What this part of a table, if it is an index, casts doubt by. */
static const char *
index_doubt(Oid relid, const char *definition)
{
	HeapTuple row = SearchSysCacheCopy1(INDEXRELID, ObjectIdGetDatum(relid));
	const char *name = get_rel_name(relid);

	if (!HeapTupleIsValid(row) || name == NULL)
		return NULL;
	if (qb_reorder_index_has_doubtful_call(row))
		return psprintf("index " DOUBTFUL_CALL, name);
	if (relies_on_other_order((Form_pg_index) GETSTRUCT(row), definition))
		return psprintf(
			"BRIN index \"%s\" may depend on the present order of the rows",
			name);
	return NULL;
}

const char *
qb_reorder_doubt(Oid leaf, const char *definition)
{
	const char *statistics = qb_reorder_statistics_with_doubtful_call(leaf);

	if (statistics != NULL)
		return psprintf("statistics object " DOUBTFUL_CALL, statistics);
	foreach_oid(part, qb_table_parts(leaf))
	{
		const char *doubt = index_doubt(part, definition);

		if (doubt != NULL)
			return doubt;
	}
	return qb_reorder_unseen_standby(leaf);
}
