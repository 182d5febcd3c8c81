/*
 * brakes.h
 *	  Reasons not to start heavy work now.
 */
#ifndef QB_BUILD_BRAKES_H
#define QB_BUILD_BRAKES_H

/*
 * Why writing this many bytes for the table must wait (max_table_size, free
 * disk, max_replication_lag), or NULL.  Needs a transaction.
 */
extern char *qb_brakes_check(Oid relid, int64 bytes);

#endif /* QB_BUILD_BRAKES_H */
