/*
 * schedule.h
 *	  Which database the launcher visits next.
 */
#ifndef QB_WORKER_SCHEDULE_H
#define QB_WORKER_SCHEDULE_H

#include "worker/slot.h"

/*
 * Take in which databases exist and which have recorded something, and remove
 * what we kept for those that are gone.  The first call makes all of them due.
 */
extern void qb_schedule_refresh(void);

/* Make due every database that has the extension, or may have it. */
extern void qb_schedule_revisit_all(void);

extern void qb_schedule_note(const QbReport *report);

/*
 * The database that has waited longest, and in *when the time from which it
 * may be visited; InvalidOid if none needs a visit.
 */
extern Oid qb_schedule_next(TimestampTz *when);

/*
 * Take the database off the schedule until there is news of it.  Returns false
 * if no worker may connect to it.
 */
extern bool qb_schedule_begin_visit(Oid database);

/* Put it back, for a visit that could not start. */
extern void qb_schedule_retry(Oid database, TimestampTz when);

#endif /* QB_WORKER_SCHEDULE_H */
