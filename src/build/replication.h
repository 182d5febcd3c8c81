/*
 * replication.h
 *	  What the connected standbys and subscribers report.  Needs a snapshot.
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

#endif /* QB_BUILD_REPLICATION_H */
