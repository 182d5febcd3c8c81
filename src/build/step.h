/*
 * step.h
 *	  The transactions and table locks that a build or a drop is made of.
 */
#ifndef QB_BUILD_STEP_H
#define QB_BUILD_STEP_H

#include "catalog/objectaddress.h"

#define QB_POLL_INTERVAL_MS 20

/*
 * Start a transaction, or commit it.  These leave the current
 * memory context as it is, so that what a step allocates outlives it.
 */
extern void qb_step_begin(void);
extern void qb_step_begin_without_snapshot(void);
extern void qb_step_commit(void);

/*
 * Begin with the table locked against DDL and vacuum, but not against reads or
 * writes.  Returns false, in no transaction, if the table is gone; raises
 * ERRCODE_LOCK_NOT_AVAILABLE if it stays busy, or is being repacked.
 */
extern bool qb_step_begin_on(Oid leaf);

/* The same, with an index or statistics object on it locked too. */
extern bool qb_step_begin_on_object(Oid leaf, const ObjectAddress *object,
									LOCKMODE mode);

extern void qb_step_sleep(long milliseconds);

/* The one statement in sql, which must be of the given kind. */
extern Node *qb_step_parse(const char *sql, NodeTag tag);

/* Write a DDL statement of ours to the server's log. */
extern void qb_step_log(const char *ddl);

#endif /* QB_BUILD_STEP_H */
