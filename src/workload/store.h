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

/*
 * The OIDs of databases in which something was recorded since the last call.
 * For the launcher alone.
 */
extern List *qb_store_take_changed_databases(void);

extern void qb_store_reset(Oid database);
extern void qb_store_usage(QbStoreUsage *usage);

/* Write the store to disk, if it has changed.  Never raises. */
extern void qb_store_save(void);

#endif /* QB_WORKLOAD_STORE_H */
