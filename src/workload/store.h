/*
 * store.h
 *	  The bounded store of statements, shared by all backends.
 */
#ifndef QB_WORKLOAD_STORE_H
#define QB_WORKLOAD_STORE_H

#include "workload/statement.h"

typedef struct QbStoreUsage
{
	int statements; /* in all databases */
	int capacity;
	int64 evicted;
	double evicted_ms; /* time that the evicted statements had taken */
} QbStoreUsage;

extern void qb_store_init(void);

/* Copies of one database's statements (QbStatement), most total time first. */
extern List *qb_store_read(Oid database);

/* A copy of one statement, or NULL if there is none. */
extern QbStatement *qb_store_get(const QbStatementKey *key);

/*
 * The OIDs of databases in which something was recorded since the last call.
 * For the launcher alone.
 */
extern List *qb_store_take_changed_databases(void);

extern void qb_store_reset(Oid database);
extern void qb_store_usage(QbStoreUsage *usage);

/* Write the store to disk, if it has changed.  Never raises. */
extern void qb_store_save(void);

/* Counts resets, so that backends can start their sampling afresh. */
extern volatile uint32 *qb_store_resets;

/* What the store would take from a call, besides its counts. */
typedef struct QbStoreNeeds
{
	bool query;
	bool exemplar; /* unless it has one with the same constants */
} QbStoreNeeds;

extern QbStoreNeeds qb_store_needs(const QbStatementKey *key,
								   double elapsed_ms, TimestampTz now);

/* Would it keep this exemplar, which need not have its settings yet? */
extern bool qb_store_takes_exemplar(const QbStatementKey *key,
									const QbExemplar *exemplar,
									TimestampTz now);

/* Is it time to count the statement's rows again? */
extern bool qb_store_needs_counts(const QbStatementKey *key);

/*
 * Add one call, which stands for call->calls.  Once the statement is well
 * known, the next calls_to_spare calls need not be counted.  Returns the
 * calls that it has now.
 */
extern double qb_store_record(const QbStatement *call, int calls_to_spare);

/*
 * Mark the statement, if it is known, with failure's time and code.  This is
 * safe after any error.  A routine failure displaces nothing from the store.
 */
extern QbStoreNeeds qb_store_note_failure(const QbStatement *failure,
										  bool is_routine);

/* Supply what that asked for.  An unknown statement is stored whole. */
extern void qb_store_record_failure(const QbStatement *failure);

/* Store a whole statement, in place of any with its key. */
extern void qb_store_put(const QbStatement *statement);
extern void qb_store_forget(const QbStatementKey *key);

#endif /* QB_WORKLOAD_STORE_H */
