/*
 * wait.h
 *	  Waiting for other transactions without holding anything.
 *
 * The waits are called outside any transaction, so the worker has no snapshot
 * and no lock for as long as they last.
 */
#ifndef QB_BUILD_WAIT_H
#define QB_BUILD_WAIT_H

#include "nodes/pg_list.h"
#include "storage/lockdefs.h"

/* The transactions whose locks on the leaf conflict with this mode. */
extern List *qb_wait_list_lockers(Oid leaf, LOCKMODE mode);

/* Until all in such a list have ended. */
extern void qb_wait_for_transactions(List *transactions);

/* Until every snapshot that is in use now, and this old, has been given up. */
extern void qb_wait_for_snapshots(TransactionId xmin);

/*
 * From now on, raise ERRCODE_LOCK_NOT_AVAILABLE once a transaction has been
 * waited for this long.
 */
extern void qb_wait_set_patience(int milliseconds);

/* Otherwise this, if set, is asked after each nap whether to do the same. */
extern bool (*qb_wait_is_called_away)(void);

#endif /* QB_BUILD_WAIT_H */
