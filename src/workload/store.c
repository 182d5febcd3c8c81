/*
 * store.c
 *	  The bounded store of statements, shared by all backends.
 *
 * A statement's key picks one bucket.  Each bucket has its own lock, memory
 * and eviction, so no lock covers the whole store.  An entry may be evicted
 * the moment the lock is dropped: other modules receive copies.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/shmem.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "base/settings.h"
#include "base/shmem.h"
#include "base/statefile.h"
#include "workload/encode.h"
#include "workload/entry.h"
#include "workload/redact.h"
#include "workload/shape.h"
#include "workload/store.h"

#define WORKLOAD_FILE "workload"

typedef struct Store
{
	uint32 resets;
	bool saved_constants; /* the file may hold exemplars; under save_lock */
	QbBucket buckets[FLEXIBLE_ARRAY_MEMBER];
} Store;

volatile uint32 *qb_store_resets;

static int max_statements = 5120;
static int bucket_count;
static Store *store;
static LWLockPadded *bucket_locks;
static LWLock *save_lock; /* taken before any bucket's */

static QbBucket *
lock_bucket(int index, LWLockMode mode)
{
	LWLockAcquire(&bucket_locks[index].lock, mode);
	return &store->buckets[index];
}

static QbBucket *
lock_bucket_of(const QbStatementKey *key, LWLockMode mode)
{
	uint64 hash = qb_shape_mix(qb_shape_mix(key->shape, key->context),
							   (uint64) key->database << 32 | key->role);

	return lock_bucket((int) (hash % bucket_count), mode);
}

static void
unlock_bucket(const QbBucket *bucket)
{
	LWLockRelease(&bucket_locks[bucket - store->buckets].lock);
}

QbStoreNeeds
qb_store_needs(const QbStatementKey *key, double elapsed_ms, TimestampTz now)
{
	QbBucket *bucket = lock_bucket_of(key, LW_SHARED);
	const QbEntry *entry = qb_bucket_find(bucket, key);
	QbStoreNeeds needs = {.query = entry == NULL,
						  .exemplar =
							  entry == NULL ||
							  qb_entry_wants_exemplar(entry, elapsed_ms, now)};

	unlock_bucket(bucket);
	return needs;
}

bool
qb_store_takes_exemplar(const QbStatementKey *key, const QbExemplar *exemplar,
						TimestampTz now)
{
	uint64 constants = qb_exemplar_constants(exemplar);
	QbBucket *bucket = lock_bucket_of(key, LW_SHARED);
	const QbEntry *entry = qb_bucket_find(bucket, key);
	bool taken = entry == NULL ||
				 qb_entry_exemplar_place(entry, constants,
										 exemplar->elapsed_ms, now) >= 0;

	unlock_bucket(bucket);
	return taken;
}

bool
qb_store_needs_counts(const QbStatementKey *key)
{
	QbBucket *bucket = lock_bucket_of(key, LW_SHARED);
	const QbEntry *entry = qb_bucket_find(bucket, key);
	bool needed = entry == NULL || entry->calls_to_spare == 0;

	unlock_bucket(bucket);
	return needed;
}

double
qb_store_record(const QbStatement *call, int calls_to_spare)
{
	QbBucket *bucket = lock_bucket_of(&call->key, LW_EXCLUSIVE);
	QbEntry *entry = qb_bucket_find(bucket, &call->key);
	double calls = 0;

	/* Without a text, it was evicted since qb_store_needs(): let it go. */
	if (entry == NULL && call->query != NULL)
		entry = qb_bucket_admit(bucket, &call->key, call->last_seen);
	if (entry != NULL)
	{
		qb_entry_add_call(bucket, entry, call, calls_to_spare);
		calls = entry->totals.calls;
	}
	unlock_bucket(bucket);
	return calls;
}

QbStoreNeeds
qb_store_note_failure(const QbStatement *failure, bool is_routine)
{
	QbStoreNeeds needs = {0};
	QbBucket *bucket;
	QbEntry *entry;

	/* The error may have been our own, for want of memory. */
	if (LWLockAnyHeldByMe(&bucket_locks[0].lock, bucket_count,
						  sizeof(LWLockPadded)))
		return needs;

	bucket = lock_bucket_of(&failure->key, LW_EXCLUSIVE);
	entry = qb_bucket_find(bucket, &failure->key);
	if (entry != NULL)
		needs.exemplar =
			qb_entry_note_failure(bucket, entry, failure) && !is_routine;
	else
		needs.query = !is_routine || qb_bucket_has_room(bucket);
	unlock_bucket(bucket);
	return needs;
}

void
qb_store_record_failure(const QbStatement *failure)
{
	QbBucket *bucket = lock_bucket_of(&failure->key, LW_EXCLUSIVE);
	QbEntry *entry = qb_bucket_find(bucket, &failure->key);

	if (entry != NULL)
	{
		qb_entry_note_failure(bucket, entry, failure);
		qb_entry_add_failure(bucket, entry, failure);
	}
	else
		qb_entry_fill(bucket,
					  qb_bucket_admit_failed(bucket, &failure->key,
											 failure->last_failed),
					  failure);
	unlock_bucket(bucket);
}

void
qb_store_put(const QbStatement *statement)
{
	TimestampTz now = GetCurrentTimestamp();
	QbBucket *bucket = lock_bucket_of(&statement->key, LW_EXCLUSIVE);
	QbEntry *entry = qb_bucket_find(bucket, &statement->key);

	if (entry != NULL)
		qb_bucket_remove(bucket, entry);
	qb_entry_fill(bucket, qb_bucket_admit(bucket, &statement->key, now),
				  statement);
	unlock_bucket(bucket);
}

void
qb_store_forget(const QbStatementKey *key)
{
	QbBucket *bucket = lock_bucket_of(key, LW_EXCLUSIVE);
	QbEntry *entry = qb_bucket_find(bucket, key);

	if (entry != NULL)
		qb_bucket_remove(bucket, entry);
	unlock_bucket(bucket);
}

static bool
holds_database(const QbBucket *bucket, int index, Oid database)
{
	return bucket->shapes[index] != 0 &&
		   bucket->entries[index].totals.key.database == database;
}

QbStatement *
qb_store_get(const QbStatementKey *key)
{
	QbBucket *bucket = lock_bucket_of(key, LW_SHARED);
	const QbEntry *entry = qb_bucket_find(bucket, key);
	QbStatement *statement =
		entry != NULL ? qb_entry_read(bucket, entry, GetCurrentTimestamp())
					  : NULL;

	unlock_bucket(bucket);
	return statement;
}

List *
qb_store_read(Oid database)
{
	TimestampTz now = GetCurrentTimestamp();
	List *statements = NIL;

	for (int b = 0; b < bucket_count; b++)
	{
		QbBucket *bucket = lock_bucket(b, LW_SHARED);

		for (int i = 0; i < QB_BUCKET_ENTRIES; i++)
		{
			if (holds_database(bucket, i, database))
				statements =
					lappend(statements,
							qb_entry_read(bucket, &bucket->entries[i], now));
		}
		unlock_bucket(bucket);
	}
	list_sort(statements, qb_statement_most_time_first);
	return statements;
}

List *
qb_store_take_changed_databases(void)
{
	List *databases = NIL;

	for (int b = 0; b < bucket_count; b++)
	{
		QbBucket *bucket = lock_bucket(b, LW_EXCLUSIVE);

		for (int i = 0; bucket->changed && i < QB_BUCKET_ENTRIES; i++)
		{
			QbEntry *entry = &bucket->entries[i];

			if (bucket->shapes[i] == 0 || !entry->changed)
				continue;
			databases =
				list_append_unique_oid(databases, entry->totals.key.database);
			entry->changed = false;
		}
		bucket->changed = false;
		unlock_bucket(bucket);
	}
	return databases;
}

void
qb_store_reset(Oid database)
{
	for (int b = 0; b < bucket_count; b++)
	{
		QbBucket *bucket = lock_bucket(b, LW_EXCLUSIVE);

		for (int i = 0; i < QB_BUCKET_ENTRIES; i++)
		{
			if (holds_database(bucket, i, database))
				qb_bucket_remove(bucket, &bucket->entries[i]);
		}
		unlock_bucket(bucket);
	}
	(*qb_store_resets)++;

	/* What was forgotten must not come back after a crash. */
	qb_store_save();
}

void
qb_store_usage(QbStoreUsage *usage)
{
	*usage = (QbStoreUsage){.capacity = bucket_count * QB_BUCKET_ENTRIES};
	for (int b = 0; b < bucket_count; b++)
	{
		QbBucket *bucket = lock_bucket(b, LW_SHARED);

		usage->statements += bucket->entry_count;
		usage->evicted += bucket->evicted;
		usage->evicted_ms += bucket->evicted_ms;
		unlock_bucket(bucket);
	}
}

/* Clears every bucket's flag.  Returns whether one was set. */
static bool
take_unsaved(void)
{
	bool unsaved = false;

	for (int b = 0; b < bucket_count; b++)
	{
		QbBucket *bucket = lock_bucket(b, LW_EXCLUSIVE);

		unsaved |= bucket->unsaved;
		bucket->unsaved = false;
		unlock_bucket(bucket);
	}
	return unsaved;
}

static MemoryContext
new_scratch_context(void)
{
	return AllocSetContextCreate(CurrentMemoryContext,
								 "query_booster workload file",
								 ALLOCSET_DEFAULT_SIZES);
}

/* Failures are not saved: a statement that still fails will say so again. */
static void
save_statement(StringInfo contents, QbStatement *statement)
{
	if (qb_statement_only_failed(statement))
		return;

	if (!qb_save_constants || statement->keep_private)
		statement->exemplars = NIL;
	else if (qb_statement_failed_exemplar(statement) != NULL)
		statement->exemplars = list_delete_last(statement->exemplars);
	qb_encode_statement(contents, statement);
}

static bool
save_workload(void)
{
	MemoryContext scratch = new_scratch_context();
	TimestampTz now = GetCurrentTimestamp();
	StringInfoData contents;
	MemoryContext caller;
	bool written;

	initStringInfo(&contents);
	caller = MemoryContextSwitchTo(scratch);
	for (int b = 0; b < bucket_count; b++)
	{
		QbBucket *bucket = lock_bucket(b, LW_SHARED);

		for (int i = 0; i < QB_BUCKET_ENTRIES; i++)
		{
			if (bucket->shapes[i] != 0)
				save_statement(
					&contents,
					qb_entry_read(bucket, &bucket->entries[i], now));
		}
		unlock_bucket(bucket);
		MemoryContextReset(scratch);
	}
	written =
		qb_statefile_write(WORKLOAD_FILE, QB_ENCODING_VERSION, &contents, LOG);

	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	pfree(contents.data);
	return written;
}

void
qb_store_save(void)
{
	LWLockAcquire(save_lock, LW_EXCLUSIVE);
	if (take_unsaved() || store->saved_constants != qb_save_constants)
	{
		if (save_workload())
			store->saved_constants = qb_save_constants;
		else
		{
			lock_bucket(0, LW_EXCLUSIVE)->unsaved = true;
			unlock_bucket(&store->buckets[0]);
		}
	}
	LWLockRelease(save_lock);
}

static void
save_at_shutdown(int code, Datum arg)
{
	if (code != 0)
		return;

	/* An immediate shutdown may have ended a process in mid-change. */
	for (int i = 0; i <= bucket_count; i++)
	{
		if (!LWLockConditionalAcquire(&bucket_locks[i].lock, LW_EXCLUSIVE))
			return;
		LWLockRelease(&bucket_locks[i].lock);
	}
	qb_store_save();
}

static void
load_workload(void)
{
	MemoryContext scratch = new_scratch_context();
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	bool is_unredacted =
		qb_statefile_has_version(WORKLOAD_FILE, QB_UNREDACTED_VERSION);
	StringInfo contents =
		qb_statefile_read(WORKLOAD_FILE, is_unredacted ? QB_UNREDACTED_VERSION
													   : QB_ENCODING_VERSION);

	while (contents != NULL && contents->cursor < contents->len)
	{
		QbStatement *statement = qb_decode_statement(contents);

		if (is_unredacted)
		{
			qb_redact_mark_variables(statement);
			qb_redact_statement(statement);
		}
		qb_store_put(statement);
	}
	take_unsaved();

	/* Version 0.1 saved every value.  It is better lost than left there. */
	if (is_unredacted && !save_workload())
		qb_statefile_remove(WORKLOAD_FILE);
	qb_statefile_remove_copies(WORKLOAD_FILE);
	store->saved_constants = contents != NULL || qb_save_constants;

	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
}

static Size
store_size(void)
{
	return add_size(offsetof(Store, buckets),
					mul_size(bucket_count, sizeof(QbBucket)));
}

static void
attach_store(void *memory, bool found, LWLockPadded *locks)
{
	store = memory;
	bucket_locks = locks;
	save_lock = &locks[bucket_count].lock;
	qb_store_resets = &store->resets;

	if (!found)
	{
		load_workload();
		on_shmem_exit(save_at_shutdown, 0);
	}
}

void
qb_store_init(void)
{
	static QbShmemArea area = {.name = "query_booster workload",
							   .size = store_size,
							   .attach = attach_store};

	DefineCustomIntVariable(
		"query_booster.max_statements",
		"Sets how many statements the workload holds, in all databases.",
		"Each takes about 4.5 kB of shared memory.", &max_statements,
		max_statements, 100, 100000, PGC_POSTMASTER, 0, NULL, NULL, NULL);

	bucket_count =
		(max_statements + QB_BUCKET_ENTRIES - 1) / QB_BUCKET_ENTRIES;
	area.lock_count = bucket_count + 1;
	qb_shmem_register(&area);
}
