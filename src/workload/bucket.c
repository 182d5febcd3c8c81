/*
 * bucket.c
 *	  One part of the store: its entries, their memory, and eviction.
 *
 * Chunks of one size cannot fragment, so that freeing enough of them always
 * makes room, and a write never fails.  The limits in statement.h keep any one
 * entry well within a bucket.
 */
#include "postgres.h"

#include "workload/bucket.h"

/* The latest arrivals are evicted last, so that they get to run again. */
#define PROTECTED_ADMISSIONS 16

/*
 * What a call counts for, however quick: a quick statement is worth knowing.
 */
#define CALL_WORTH_MS 0.1

/* Up to this many calls, each one multiplies a statement's worth. */
#define REPEAT_CALLS 4.0

/* An entry with more than twice its share gives up exemplars, but for two. */
#define LARGE_ENTRY_BYTES                                                     \
	(2 * QB_BUCKET_CHUNKS * QB_CHUNK_BYTES / QB_BUCKET_ENTRIES)
#define MIN_EXEMPLARS 2

/* A full bucket gives this many places to statements that only fail. */
#define FAILED_PLACES 2

static int
chunks_for(int length)
{
	return (length + QB_CHUNK_BYTES - 1) / QB_CHUNK_BYTES;
}

static void
free_blob(QbBucket *bucket, QbBlob *blob)
{
	uint16 chunk = blob->first_chunk;

	for (int left = chunks_for(blob->length); left > 0; left--)
	{
		uint16 next = bucket->next_chunk[chunk];

		bucket->next_chunk[chunk] = bucket->free_chunk;
		bucket->free_chunk = chunk;
		bucket->used_chunks--;
		chunk = next;
	}
	blob->length = 0;
}

static uint16
take_chunk(QbBucket *bucket)
{
	uint16 chunk = bucket->free_chunk;

	if (bucket->used_chunks++ == bucket->fresh_chunk)
		return bucket->fresh_chunk++;
	bucket->free_chunk = bucket->next_chunk[chunk];
	return chunk;
}

QbEntry *
qb_bucket_find(QbBucket *bucket, const QbStatementKey *key)
{
	for (int i = 0; i < QB_BUCKET_ENTRIES; i++)
	{
		if (bucket->shapes[i] == key->shape &&
			memcmp(&bucket->entries[i].totals.key, key, sizeof(*key)) == 0)
			return &bucket->entries[i];
	}
	return NULL;
}

void
qb_bucket_remove(QbBucket *bucket, QbEntry *entry)
{
	free_blob(bucket, &entry->query);
	free_blob(bucket, &entry->no_exemplar_reason);
	free_blob(bucket, &entry->patterns);
	free_blob(bucket, &entry->writes);
	free_blob(bucket, &entry->failed.blob);
	for (int i = 0; i < entry->exemplar_count; i++)
		free_blob(bucket, &entry->exemplars[i].blob);

	bucket->shapes[entry - bucket->entries] = 0;
	bucket->entry_count--;
	bucket->unsaved = true;
}

static double
worth(const QbStatement *totals, TimestampTz now)
{
	double idle_days =
		(double) Max(now - totals->last_seen, 0) / USECS_PER_DAY;

	return (totals->total_ms + CALL_WORTH_MS * totals->calls) *
		   Min(totals->calls, REPEAT_CALLS) / (1 + idle_days * idle_days);
}

static void
evict_one(QbBucket *bucket, const QbEntry *spared, TimestampTz now)
{
	QbEntry *victim = NULL;
	bool victim_is_new = true;
	double victim_worth = 0;

	for (int i = 0; i < QB_BUCKET_ENTRIES; i++)
	{
		QbEntry *entry = &bucket->entries[i];
		bool is_new;
		double entry_worth;

		if (bucket->shapes[i] == 0 || entry == spared)
			continue;
		is_new = bucket->admissions - entry->admission < PROTECTED_ADMISSIONS;
		entry_worth = worth(&entry->totals, now);

		/* When it is memory that ran out, the newcomers are the cause. */
		is_new &= spared == NULL;

		if (victim == NULL ||
			(is_new != victim_is_new ? victim_is_new
									 : entry_worth < victim_worth))
		{
			victim = entry;
			victim_is_new = is_new;
			victim_worth = entry_worth;
		}
	}

	Assert(victim != NULL);
	bucket->evicted++;
	bucket->evicted_ms += victim->totals.total_ms;
	qb_bucket_remove(bucket, victim);
}

QbEntry *
qb_bucket_admit(QbBucket *bucket, const QbStatementKey *key, TimestampTz now)
{
	int i = 0;

	if (bucket->entry_count == QB_BUCKET_ENTRIES)
		evict_one(bucket, NULL, now);
	while (bucket->shapes[i] != 0)
		i++;

	bucket->shapes[i] = key->shape;
	bucket->entry_count++;
	bucket->entries[i] = (QbEntry){.totals.key = *key,
								   .totals.first_seen = now,
								   .totals.last_seen = now,
								   .decayed_at = now,
								   .admission = ++bucket->admissions};
	return &bucket->entries[i];
}

bool
qb_bucket_has_room(const QbBucket *bucket)
{
	return bucket->entry_count < QB_BUCKET_ENTRIES &&
		   bucket->used_chunks + 2 * chunks_for(QB_MAX_EXEMPLAR_BYTES) <=
			   QB_BUCKET_CHUNKS;
}

QbEntry *
qb_bucket_admit_failed(QbBucket *bucket, const QbStatementKey *key,
					   TimestampTz now)
{
	QbEntry *oldest = NULL;
	int failed = 0;

	for (int i = 0; i < QB_BUCKET_ENTRIES; i++)
	{
		QbEntry *entry = &bucket->entries[i];

		if (bucket->shapes[i] == 0 ||
			!qb_statement_only_failed(&entry->totals))
			continue;
		failed++;
		if (oldest == NULL ||
			entry->totals.last_failed < oldest->totals.last_failed)
			oldest = entry;
	}
	if (failed >= FAILED_PLACES && !qb_bucket_has_room(bucket))
		qb_bucket_remove(bucket, oldest);
	return qb_bucket_admit(bucket, key, now);
}

int
qb_bucket_slowest_exemplar(const QbEntry *entry)
{
	int slowest = 0;

	for (int i = 1; i < entry->exemplar_count; i++)
	{
		if (entry->exemplars[i].elapsed_ms >
			entry->exemplars[slowest].elapsed_ms)
			slowest = i;
	}
	return slowest;
}

/* Take an exemplar from the largest entry, if any is large. */
static bool
shrink_one(QbBucket *bucket, const QbEntry *spared)
{
	QbEntry *largest = NULL;
	int largest_bytes = LARGE_ENTRY_BYTES;
	int dropped;

	for (int i = 0; i < QB_BUCKET_ENTRIES; i++)
	{
		QbEntry *entry = &bucket->entries[i];
		int bytes = 0;

		if (bucket->shapes[i] == 0 || entry == spared ||
			entry->exemplar_count <= MIN_EXEMPLARS)
			continue;
		for (int e = 0; e < entry->exemplar_count; e++)
			bytes += entry->exemplars[e].blob.length;
		if (bytes > largest_bytes)
		{
			largest = entry;
			largest_bytes = bytes;
		}
	}
	if (largest == NULL)
		return false;

	dropped = qb_bucket_slowest_exemplar(largest) == 0 ? 1 : 0;
	free_blob(bucket, &largest->exemplars[dropped].blob);
	largest->exemplars[dropped] =
		largest->exemplars[--largest->exemplar_count];
	largest->exemplars[largest->exemplar_count].blob.length = 0;
	return true;
}

void
qb_bucket_write(QbBucket *bucket, const QbEntry *owner, QbBlob *blob,
				const void *data, int length)
{
	uint16 *link = &blob->first_chunk;

	free_blob(bucket, blob);
	while (bucket->used_chunks + chunks_for(length) > QB_BUCKET_CHUNKS)
	{
		if (!shrink_one(bucket, owner))
			evict_one(bucket, owner, owner->totals.last_seen);
	}

	for (int done = 0; done < length; done += QB_CHUNK_BYTES)
	{
		*link = take_chunk(bucket);
		memcpy(bucket->chunks[*link], (const char *) data + done,
			   Min(length - done, QB_CHUNK_BYTES));
		link = &bucket->next_chunk[*link];
	}
	blob->length = length;
}

void
qb_bucket_read(const QbBucket *bucket, const QbBlob *blob, StringInfo buffer)
{
	uint16 chunk = blob->first_chunk;

	*buffer = (StringInfoData){.data = palloc(blob->length + 1),
							   .len = blob->length,
							   .maxlen = blob->length + 1};
	for (int done = 0; done < blob->length; done += QB_CHUNK_BYTES)
	{
		memcpy(buffer->data + done, bucket->chunks[chunk],
			   Min(blob->length - done, QB_CHUNK_BYTES));
		chunk = bucket->next_chunk[chunk];
	}
	buffer->data[blob->length] = '\0';
}
