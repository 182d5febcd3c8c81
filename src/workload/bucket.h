/*
 * bucket.h
 *	  One part of the store: its entries, their memory, and eviction.
 *
 * The caller holds the bucket's lock, exclusively for any change.
 */
#ifndef QB_WORKLOAD_BUCKET_H
#define QB_WORKLOAD_BUCKET_H

#include "lib/stringinfo.h"

#include "workload/statement.h"

#define QB_BUCKET_ENTRIES 128
#define QB_BUCKET_CHUNKS 4096
#define QB_CHUNK_BYTES 128

/* Bytes kept in a chain of chunks.  All zeroes is empty. */
typedef struct QbBlob
{
	int length;
	uint16 first_chunk;
} QbBlob;

typedef struct QbStoredExemplar
{
	QbBlob blob;
	uint64 constants;
	double elapsed_ms;
	bool secret;
} QbStoredExemplar;

typedef struct QbEntry
{
	QbStatement totals; /* its pointers are null; the blobs stand for them */
	QbBlob query;
	QbBlob no_exemplar_reason;
	QbBlob patterns;
	QbBlob writes;
	QbStoredExemplar exemplars[QB_MAX_EXEMPLARS];
	int exemplar_count;
	TimestampTz exemplar_taken_at;
	QbStoredExemplar failed; /* the latest call that did; may be empty */
	TimestampTz failed_taken_at;
	int failed_sqlstate;
	TimestampTz decayed_at;
	double recent_weight;
	uint64 admission; /* the bucket's count when this one came in */
	uint64 records;
	int calls_to_spare; /* before rows are counted again */
	bool changed;		/* since the launcher last asked */
} QbEntry;

typedef struct QbBucket
{
	bool changed; /* some entry is */
	bool unsaved;
	int entry_count;
	uint64 admissions;
	int64 evicted;
	double evicted_ms;
	uint64 shapes[QB_BUCKET_ENTRIES]; /* the entries', to search; 0 if free */
	QbEntry entries[QB_BUCKET_ENTRIES];

	/* Chunks from fresh_chunk on were never used, and are on no list. */
	int used_chunks;
	int fresh_chunk;
	uint16 free_chunk;
	uint16 next_chunk[QB_BUCKET_CHUNKS];
	char chunks[QB_BUCKET_CHUNKS][QB_CHUNK_BYTES];
} QbBucket;

/* A bucket of all zeroes is empty. */
extern QbEntry *qb_bucket_find(QbBucket *bucket, const QbStatementKey *key);

/* A zeroed entry with this key.  Evicts another if it must. */
extern QbEntry *qb_bucket_admit(QbBucket *bucket, const QbStatementKey *key,
								TimestampTz now);
extern void qb_bucket_remove(QbBucket *bucket, QbEntry *entry);

/* The same for a statement that has only ever failed. */
extern QbEntry *qb_bucket_admit_failed(QbBucket *bucket,
									   const QbStatementKey *key,
									   TimestampTz now);

/* Can it take another entry, of any size, at no other's expense? */
extern bool qb_bucket_has_room(const QbBucket *bucket);

/* Replace one of owner's blobs, at other entries' expense if need be. */
extern void qb_bucket_write(QbBucket *bucket, const QbEntry *owner,
							QbBlob *blob, const void *data, int length);

/* Copy the blob to a new buffer, which ends in an extra zero byte. */
extern void qb_bucket_read(const QbBucket *bucket, const QbBlob *blob,
						   StringInfo buffer);

/* The index of the entry's slowest exemplar. */
extern int qb_bucket_slowest_exemplar(const QbEntry *entry);

#endif /* QB_WORKLOAD_BUCKET_H */
