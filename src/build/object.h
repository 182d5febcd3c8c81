/*
 * object.h
 *	  Changes to one object of ours that fit inside anyone's transaction.
 *
 * None of these checks a privilege.
 */
#ifndef QB_BUILD_OBJECT_H
#define QB_BUILD_OBJECT_H

#include "registry/mark.h"

extern bool qb_object_is_index(const QbMark *mark);

/* Is it still there, ours, and neither half built nor half dropped? */
extern bool qb_object_is_valid(const QbMark *mark);

/*
 * Drop it, unless it has gone or stopped being ours.  For an index this takes
 * the table's strongest lock, unless flags has PERFORM_DELETION_CONCURRENTLY.
 */
extern void qb_object_drop(const QbMark *mark, int flags);

/* Make an invalid index one that no session opens or writes to. */
extern void qb_object_kill(const QbMark *mark);

/* Take the mark off, which makes the object the user's. */
extern void qb_object_hand_over(const QbMark *mark);

/* Give our statistics objects on the leaf to its owner. */
extern void qb_object_follow_owner(Oid leaf);

#endif /* QB_BUILD_OBJECT_H */
