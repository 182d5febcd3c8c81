/*
 * memo.c
 *	  What samples and costings have shown, kept from one cycle to the next.
 *
 * Nothing is ever invalidated: a change gives other fingerprints, and facts
 * that go unused are dropped.  Only figures are kept, never users' values.
 * Nothing here is a decision, and a lost file costs only time.
 */
#include "postgres.h"

#include "libpq/pqformat.h"
#include "miscadmin.h"
#include "utils/hsearch.h"
#include "utils/timestamp.h"

#include "advise/memo.h"
#include "base/settings.h"
#include "base/statefile.h"
#include "workload/shape.h"

#define MEMO_VERSION 1

/* A fact takes 44 bytes in the file, and about 80 in memory. */
#define MAX_SAVED_FACTS 600000
#define MAX_FACTS 1000000

/* Bounds the harm of a change that no fingerprint covers. */
#define LIFETIME_US USECS_PER_DAY

struct QbMemo
{
	HTAB *entries;
	QbMultimap *revisited; /* by table */
	TimestampTz now;
	long recalled;
	long noted;
};

typedef struct Entry
{
	uint64 key;
	Oid relid;
	bool used;
	TimestampTz noted_at;
	QbFact fact;
} Entry;

static char *
file_name(void)
{
	return psprintf("%u.memo", MyDatabaseId);
}

QbMemo *
qb_memo_load(void)
{
	QbMemo *memo = palloc0(sizeof(QbMemo));
	StringInfo file = qb_save_constants
						  ? qb_statefile_read(file_name(), MEMO_VERSION)
						  : NULL;
	HASHCTL control = {.keysize = sizeof(uint64),
					   .entrysize = sizeof(Entry),
					   .hcxt = CurrentMemoryContext};

	memo->entries = hash_create("query_booster memo", 1024, &control,
								HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	memo->revisited = qb_multimap_create();
	memo->now = GetCurrentTimestamp();
	if (file == NULL)
		return memo;

	while (file->cursor < file->len)
	{
		Entry entry = {0};

		entry.key = pq_getmsgint64(file);
		entry.relid = pq_getmsgint(file, 4);
		entry.noted_at = pq_getmsgint64(file);
		for (size_t i = 0; i < lengthof(entry.fact.figures); i++)
			entry.fact.figures[i] = pq_getmsgfloat8(file);
		if (entry.noted_at > memo->now - LIFETIME_US)
			*(Entry *) hash_search(memo->entries, &entry.key, HASH_ENTER,
								   NULL) = entry;
	}
	pfree(file->data);
	return memo;
}

void
qb_memo_revisit(QbMemo *memo, Oid relid)
{
	qb_multimap_add(memo->revisited, relid, memo);
}

void
qb_memo_save(QbMemo *memo)
{
	StringInfoData file;
	HASH_SEQ_STATUS scan;
	const Entry *entry;
	int count = 0;

	ereport(DEBUG1,
			errmsg_internal("query_booster reused %ld estimates and made %ld",
							memo->recalled, memo->noted));
	if (memo->noted == 0 || !qb_save_constants)
		return;

	initStringInfo(&file);
	hash_seq_init(&scan, memo->entries);
	while ((entry = hash_seq_search(&scan)) != NULL)
	{
		if ((!entry->used &&
			 qb_multimap_get(memo->revisited, entry->relid) != NIL) ||
			++count > MAX_SAVED_FACTS)
			continue;
		pq_sendint64(&file, entry->key);
		pq_sendint32(&file, entry->relid);
		pq_sendint64(&file, entry->noted_at);
		for (size_t i = 0; i < lengthof(entry->fact.figures); i++)
			pq_sendfloat8(&file, entry->fact.figures[i]);
	}
	qb_statefile_write(file_name(), MEMO_VERSION, &file, LOG);
	pfree(file.data);
}

void
qb_memo_forget(void)
{
	qb_statefile_remove(file_name());
}

bool
qb_memo_recall(const QbTable *table, QbTopic topic, uint64 subject,
			   QbFact *fact)
{
	uint64 key = qb_shape_mix(subject, topic);
	Entry *entry;

	if (table->memo == NULL || (entry = hash_search(table->memo->entries, &key,
													HASH_FIND, NULL)) == NULL)
		return false;
	table->memo->recalled += !entry->used;
	entry->used = true;
	*fact = entry->fact;
	return true;
}

void
qb_memo_note(const QbTable *table, QbTopic topic, uint64 subject, QbFact fact)
{
	QbMemo *memo = table->memo;
	uint64 key = qb_shape_mix(subject, topic);

	if (memo == NULL || hash_get_num_entries(memo->entries) >= MAX_FACTS)
		return;
	*(Entry *) hash_search(memo->entries, &key, HASH_ENTER, NULL) =
		(Entry){key, table->relid, true, memo->now, fact};
	memo->noted++;
}
