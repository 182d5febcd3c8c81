/*
 * leaves.c
 *	  What the worker remembers about leaf tables between cycles.
 *
 * Nothing here is a decision: if the file is lost, leaves are watched afresh.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "access/visibilitymap.h"
#include "catalog/pg_class.h"
#include "libpq/pqformat.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "utils/hsearch.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "base/settings.h"
#include "base/statefile.h"
#include "base/table.h"
#include "worker/leaves.h"

#define LEAVES_FILE_VERSION 1

/* A leaf that we have seen written is quiet after this many naps without. */
#define QUIET_NAPS 5

static const QbCycle *current_cycle;
static HTAB *leaves; /* QbLeafHistory; NULL until first needed */
static bool changed;

static char *
file_name(void)
{
	return psprintf("%u.leaves", MyDatabaseId);
}

void
qb_leaves_open(const QbCycle *cycle)
{
	current_cycle = cycle;
	leaves = NULL;
	changed = false;
}

const QbCycle *
qb_leaves_cycle(void)
{
	return current_cycle;
}

static void
load(void)
{
	HASHCTL control = {.keysize = sizeof(Oid),
					   .entrysize = sizeof(QbLeafHistory),
					   .hcxt = current_cycle->registry->context};
	StringInfo file = qb_statefile_read(file_name(), LEAVES_FILE_VERSION);

	leaves = hash_create("query_booster leaves", 64, &control,
						 HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	while (file != NULL && file->cursor < file->len)
	{
		QbLeafHistory leaf;

		leaf.relid = pq_getmsgint(file, 4);
		leaf.writes = pq_getmsgint64(file);
		leaf.quiet_since = pq_getmsgint64(file);
		leaf.seen_written = pq_getmsgbyte(file);
		leaf.ordering_id = (int) pq_getmsgint(file, 4);
		leaf.writes_at_verdict = pq_getmsgint64(file);
		leaf.verdict_at = pq_getmsgint64(file);
		if (get_rel_relkind(leaf.relid) != '\0')
			*(QbLeafHistory *) hash_search(leaves, &leaf.relid, HASH_ENTER,
										   NULL) = leaf;
	}
}

void
qb_leaves_save(void)
{
	StringInfoData file;
	HASH_SEQ_STATUS scan;
	QbLeafHistory *leaf;

	if (leaves == NULL || !changed)
		return;
	initStringInfo(&file);
	hash_seq_init(&scan, leaves);
	while ((leaf = hash_seq_search(&scan)) != NULL)
	{
		pq_sendint32(&file, leaf->relid);
		pq_sendint64(&file, leaf->writes);
		pq_sendint64(&file, leaf->quiet_since);
		pq_sendbyte(&file, leaf->seen_written);
		pq_sendint32(&file, leaf->ordering_id);
		pq_sendint64(&file, leaf->writes_at_verdict);
		pq_sendint64(&file, leaf->verdict_at);
	}
	qb_statefile_write(file_name(), LEAVES_FILE_VERSION, &file, LOG);
	changed = false;
}

void
qb_leaves_forget(void)
{
	qb_statefile_remove(file_name());
	qb_leaves_open(current_cycle);
}

QbLeafHistory *
qb_leaves_get(Oid relid)
{
	PgStat_StatTabEntry *counters = pgstat_fetch_stat_tabentry(relid);
	int64 writes = 0;
	QbLeafHistory *leaf;
	bool found;

	if (counters != NULL)
		writes = counters->tuples_inserted + counters->tuples_updated +
				 counters->tuples_deleted;
	if (leaves == NULL)
		load();

	leaf = hash_search(leaves, &relid, HASH_ENTER, &found);
	if (!found)
		*leaf = (QbLeafHistory){.relid = relid, .writes = -1};
	if (leaf->writes != writes)
	{
		/* Zero means that a load had not been counted yet, or a crash. */
		leaf->seen_written = leaf->writes > 0 && writes > leaf->writes;
		leaf->writes = writes;
		leaf->quiet_since = GetCurrentTimestamp();
		changed = true;
	}
	return leaf;
}

void
qb_leaves_note_verdict(Oid relid, int ordering_id)
{
	QbLeafHistory *leaf = qb_leaves_get(relid);

	leaf->ordering_id = ordering_id;
	leaf->writes_at_verdict = leaf->writes;
	leaf->verdict_at = GetCurrentTimestamp();
	changed = true;
}

/* Does a recorded statement keep writing to this table, and did it lately? */
static bool
has_regular_writer(Oid root, TimestampTz since)
{
	foreach_ptr(QbStatement, statement,
				qb_multimap_get(current_cycle->statements_by_table, root))
	{
		if (statement->lifetime_calls < qb_min_calls ||
			statement->last_seen < since)
			continue;
		foreach_ptr(QbWrite, write, statement->writes)
			if (write->relid == root)
				return true;
	}
	return false;
}

Relation
qb_leaves_open_if_free(Oid relid)
{
	Relation relation;

	if (!ConditionalLockRelationOid(relid, AccessShareLock))
		return NULL;
	relation = try_relation_open(relid, AccessShareLock);
	UnlockRelationOid(relid, AccessShareLock);
	return relation;
}

/*
 * Has nothing been written since its last ANALYZE or VACUUM?  The counters
 * cannot tell if a load was reported only after the ANALYZE that followed it.
 */
static bool
is_untouched(Oid relid)
{
	PgStat_StatTabEntry *counters = pgstat_fetch_stat_tabentry(relid);
	Relation table;
	BlockNumber visible;
	bool untouched;

	if (counters == NULL || QB_CHANGES_SINCE_ANALYZE(counters) == 0)
		return true;
	table = qb_leaves_open_if_free(relid);
	if (table == NULL)
		return false;
	visibilitymap_count(table, &visible, NULL);
	untouched = visible == RelationGetNumberOfBlocks(table);
	relation_close(table, AccessShareLock);
	return untouched;
}

bool
qb_leaves_is_quiet(Oid relid)
{
	TimestampTz now = GetCurrentTimestamp();
	TimestampTz long_ago =
		TimestampTzPlusMilliseconds(now, -(int64) QUIET_NAPS * qb_naptime_ms);
	const QbLeafHistory *leaf = qb_leaves_get(relid);
	Oid root = qb_table_root(relid);

	if (qb_settings_in_maintenance_window(now) ||
		leaf->quiet_since <= long_ago)
		return true;
	if (leaf->seen_written && !current_cycle->asked)
		return false;

	/* Writes are recorded by table, so partitions have to be told apart. */
	return !has_regular_writer(root, long_ago) ||
		   (root != relid && is_untouched(relid));
}
