/*
 * repack.h
 *	  Noticing that pg_repack is at work on a table.
 *
 * It lists the table's indexes, copies them under a weak lock, and swaps them
 * by that list.  So no index may come or go meanwhile, nor the table's files.
 */
#ifndef QB_BUILD_REPACK_H
#define QB_BUILD_REPACK_H

/*
 * Is the leaf being repacked, or one of pg_repack's own tables?  A repack
 * cannot begin to copy while the caller has the leaf locked.
 */
extern bool qb_repack_is_under_way(Oid leaf);

/* The reason to wait, if that holds for any leaf of the table; or NULL. */
extern char *qb_repack_obstacle(Oid relid);

#endif /* QB_BUILD_REPACK_H */
