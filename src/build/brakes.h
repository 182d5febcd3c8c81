/*
 * brakes.h
 *	  Reasons not to start heavy work now.
 */
#ifndef QB_BUILD_BRAKES_H
#define QB_BUILD_BRAKES_H

/*
 * Why writing this many bytes for the table must wait (pg_repack,
 * max_table_size, free disk, max_replication_lag), or NULL.  Needs a
 * transaction.
 */
extern char *qb_brakes_check(Oid relid, int64 bytes);

/* The same for a copy of the leaf, with its TOAST table and indexes. */
extern char *qb_brakes_check_copy(Oid leaf);

#endif /* QB_BUILD_BRAKES_H */
