/*
 * replication.h
 *	  What the connected standbys and subscribers report.  Needs a transaction.
 */
#ifndef QB_BUILD_REPLICATION_H
#define QB_BUILD_REPLICATION_H

/* How many bytes of WAL the furthest behind has yet to replay. */
extern int64 qb_replication_lag_bytes(void);

/*
 * May a standby still be running a query that began before it saw this
 * transaction commit?  Only those with hot_standby_feedback tell us.
 */
extern bool qb_replication_has_snapshot_before(TransactionId transaction);

/* Is a physical standby connected?  One without hot_standby_feedback? */
extern bool qb_replication_has_standby(void);
extern bool qb_replication_has_silent_standby(void);

/* Is WAL being kept in a slot for a standby that is not connected? */
extern bool qb_replication_has_absent_standby(void);

#endif /* QB_BUILD_REPLICATION_H */
