/*
 * entry.h
 *	  Moving a statement into and out of its entry in a locked bucket.
 */
#ifndef QB_WORKLOAD_ENTRY_H
#define QB_WORKLOAD_ENTRY_H

#include "workload/bucket.h"

extern QbStatement *qb_entry_read(const QbBucket *bucket, const QbEntry *entry,
								  TimestampTz now);

/* Fill an entry that was just admitted. */
extern void qb_entry_fill(QbBucket *bucket, QbEntry *entry,
						  const QbStatement *statement);

/* See qb_store_record(). */
extern void qb_entry_add_call(QbBucket *bucket, QbEntry *entry,
							  const QbStatement *call, int calls_to_spare);

/* Allocates nothing.  Returns whether the failed exemplar is due for renewal.
 */
extern bool qb_entry_note_failure(QbBucket *bucket, QbEntry *entry,
								  const QbStatement *failure);

/* See qb_store_record_failure(). */
extern void qb_entry_add_failure(QbBucket *bucket, QbEntry *entry,
								 const QbStatement *failure);

/* Might it take an exemplar from a call that took this long? */
extern bool qb_entry_wants_exemplar(const QbEntry *entry, double elapsed_ms,
									TimestampTz now);

/* The index at which such an exemplar would be kept, or -1. */
extern int qb_entry_exemplar_place(const QbEntry *entry, uint64 constants,
								   double elapsed_ms, TimestampTz now);

#endif /* QB_WORKLOAD_ENTRY_H */
