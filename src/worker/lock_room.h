/*
 * lock_room.h
 *	  Keeping our indexes from filling the server's lock table.
 */
#ifndef QB_WORKER_LOCK_ROOM_H
#define QB_WORKER_LOCK_ROOM_H

#include "worker/task.h"

/*
 * Why the lock table has no room for the indexes that the optimization still
 * lacks, or NULL if it has.  Needs a transaction and a snapshot.
 */
extern char *qb_lock_room_check(const QbCycle *cycle,
								const QbOptimization *optimization);

/*
 * Take back active indexes for which there is no room any more, since
 * sessions, partitions or statements have been added.
 */
extern void qb_lock_room_restore(QbCycle *cycle);

#endif /* QB_WORKER_LOCK_ROOM_H */
