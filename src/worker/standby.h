/*
 * standby.h
 *	  What the primary learns from its standbys.
 */
#ifndef QB_WORKER_STANDBY_H
#define QB_WORKER_STANDBY_H

/*
 * Fetch each standby's workload and index usage, outside any transaction.
 * Returns whether this database has any standby.
 */
extern bool qb_standby_pull(void);

/*
 * The standbys' scans of this index, as of the pull.  The sum falls when a
 * standby restarts.  Needs a transaction.
 */
extern int64 qb_standby_index_scans(Oid index);

/* False if a standby did not answer, so that any index may be in use. */
extern bool qb_standby_usage_known(void);

#endif /* QB_WORKER_STANDBY_H */
