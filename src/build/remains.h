/*
 * remains.h
 *	  What a user's interrupted REINDEX CONCURRENTLY leaves of our indexes.
 */
#ifndef QB_BUILD_REMAINS_H
#define QB_BUILD_REMAINS_H

/*
 * Mark those on the leaf, so that they are swept and guarded like any invalid
 * index of ours.  Does nothing while the REINDEX may still be running.
 */
extern void qb_remains_mark(Oid leaf);

#endif /* QB_BUILD_REMAINS_H */
