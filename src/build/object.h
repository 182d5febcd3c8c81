/*
 * object.h
 *	  Changes to one object of ours that fit inside anyone's transaction.
 *
 * None of these checks a privilege.
 */
#ifndef QB_BUILD_OBJECT_H
#define QB_BUILD_OBJECT_H

#include "registry/mark.h"

/* A build takes an index up from live to valid, and a drop down to dead. */
typedef enum QbIndexStage
{
	QB_INDEX_GONE,
	QB_INDEX_DEAD,	/* nobody opens it */
	QB_INDEX_LIVE,	/* it is opened, but not written to */
	QB_INDEX_READY, /* it is written to, but not read */
	QB_INDEX_VALID
} QbIndexStage;

extern bool qb_object_is_index(const QbMark *mark);

/* Is it still there, ours, and neither half built nor half dropped? */
extern bool qb_object_is_valid(const QbMark *mark);

/* If since is given, it gets the transaction that last changed the index. */
extern QbIndexStage qb_object_stage(const QbMark *mark, TransactionId *since);

/*
 * For the worker: begin a step with the object locked, which keeps out COMMENT
 * and RENAME.  Returns false, in no transaction, if it is no longer ours.
 */
extern bool qb_object_begin_on(const QbMark *mark, LOCKMODE mode);

/*
 * Drop it, unless it has gone or stopped being ours.  For an index this takes
 * the table's strongest lock, unless flags has
 * PERFORM_DELETION_CONCURRENT_LOCK: that is for a dead one that nobody has
 * open.
 */
extern void qb_object_drop(const QbMark *mark, int flags);

/* Make an invalid index one that no session opens or writes to. */
extern void qb_object_kill(const QbMark *mark);

/* Take the mark off, which makes the object the user's. */
extern void qb_object_hand_over(const QbMark *mark);

/* Give our statistics objects on the leaf to its owner. */
extern void qb_object_follow_owner(Oid leaf);

#endif /* QB_BUILD_OBJECT_H */
