/*
 * table.c
 *	  Facts about a table that a statement has open.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "access/xact.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "base/compat.h"
#include "base/table.h"
#include "capture/table.h"

/* Adding up partitions takes a look-up for each, so a sum is used a while. */
#define SUM_CACHE_SIZE 64
#define SUM_USECS_PER_PARTITION (100 * INT64CONST(1000))

typedef struct PartitionSum
{
	Oid root;
	double rows;
	TimestampTz expires;
} PartitionSum;

bool
qb_captured_table_is_users(Relation table)
{
	return RelationGetRelid(table) >= FirstNormalObjectId &&
		   table->rd_rel->relpersistence != RELPERSISTENCE_TEMP &&
		   table->rd_rel->relkind != RELKIND_SEQUENCE &&
		   table->rd_rel->relkind != RELKIND_TOASTVALUE &&
		   table->rd_rel->relkind != RELKIND_VIEW;
}

Oid
qb_captured_table_root(Relation table)
{
	Oid relid = RelationGetRelid(table);

	return table->rd_rel->relispartition ? qb_table_root(relid) : relid;
}

AttrNumber
qb_captured_table_column(Relation table, Oid root, int attnum)
{
	if (attnum <= 0 || attnum > RelationGetNumberOfAttributes(table))
		return InvalidAttrNumber;
	if (root == RelationGetRelid(table))
		return (AttrNumber) attnum;

	return get_attnum(
		root,
		NameStr(TupleDescAttr(RelationGetDescr(table), attnum - 1)->attname));
}

static double
catalog_rows(Oid relid)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	double rows;

	if (!HeapTupleIsValid(tuple))
		return 0;
	rows = ((Form_pg_class) GETSTRUCT(tuple))->reltuples;
	ReleaseSysCache(tuple);
	return Max(rows, 0);
}

double
qb_captured_table_rows(Relation table, Oid root)
{
	static PartitionSum sums[SUM_CACHE_SIZE];
	PartitionSum *sum = &sums[root % SUM_CACHE_SIZE];
	TimestampTz now = GetCurrentStatementStartTimestamp();

	if (root == RelationGetRelid(table))
		return Max(table->rd_rel->reltuples, 0);

	if (sum->root != root || now >= sum->expires)
	{
		List *leaves = qb_table_leaves(root);

		*sum = (PartitionSum){.root = root,
							  .expires = now + list_length(leaves) *
												   SUM_USECS_PER_PARTITION};
		foreach_oid(leaf, leaves)
			sum->rows += catalog_rows(leaf);
	}
	return sum->rows;
}
