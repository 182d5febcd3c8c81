/*
 * table.c
 *	  Facts about a table that a statement has open.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "access/xact.h"
#include "utils/hsearch.h"
#include "utils/inval.h"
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

typedef struct PartitionRoot
{
	Oid partition;
	Oid root;
} PartitionRoot;

/* Finding a root takes a catalog scan, and a plan may have many partitions. */
static HTAB *roots;

bool
qb_captured_table_is_users(Relation table)
{
	return RelationGetRelid(table) >= FirstNormalObjectId &&
		   table->rd_rel->relpersistence != RELPERSISTENCE_TEMP &&
		   table->rd_rel->relkind != RELKIND_SEQUENCE &&
		   table->rd_rel->relkind != RELKIND_TOASTVALUE &&
		   table->rd_rel->relkind != RELKIND_VIEW;
}

static void
forget_root(Datum arg, Oid relid)
{
	if (OidIsValid(relid))
		hash_search(roots, &relid, HASH_REMOVE, NULL);
	else
	{
		HASH_SEQ_STATUS scan;
		PartitionRoot *known;

		hash_seq_init(&scan, roots);
		while ((known = hash_seq_search(&scan)) != NULL)
			hash_search(roots, &known->partition, HASH_REMOVE, NULL);
	}
}

Oid
qb_captured_table_root(Relation table)
{
	Oid relid = RelationGetRelid(table);
	PartitionRoot *known;

	if (!table->rd_rel->relispartition)
		return relid;

	if (roots == NULL)
	{
		HASHCTL options = {.keysize = sizeof(Oid),
						   .entrysize = sizeof(PartitionRoot)};

		roots = hash_create("query_booster partition roots", 64, &options,
							HASH_ELEM | HASH_BLOBS);
		CacheRegisterRelcacheCallback(forget_root, 0);
	}

	known = hash_search(roots, &relid, HASH_FIND, NULL);
	if (known == NULL)
	{
		Oid root = qb_table_root(relid);

		known = hash_search(roots, &relid, HASH_ENTER, NULL);
		known->root = root;
	}
	return known->root;
}

Oid
qb_captured_table_known_root(Relation table)
{
	Oid relid = RelationGetRelid(table);
	const PartitionRoot *known;

	if (!table->rd_rel->relispartition)
		return relid;
	known = roots != NULL ? hash_search(roots, &relid, HASH_FIND, NULL) : NULL;
	return known != NULL ? known->root : InvalidOid;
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
			sum->rows += qb_table_catalog_rows(leaf);
	}
	return sum->rows;
}
