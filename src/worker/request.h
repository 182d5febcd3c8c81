/*
 * request.h
 *	  Having a worker carry out a person's call.
 */
#ifndef QB_WORKER_REQUEST_H
#define QB_WORKER_REQUEST_H

#include "worker/job.h"

/*
 * Return when the job is done in this database, passing on its notices and
 * errors.  Commits as it waits, so it is for a procedure that may do that.
 */
extern void qb_request_run(const QbJob *job);

/* Have the launcher visit this database once the transaction has committed. */
extern void qb_request_visit_at_commit(void);

#endif /* QB_WORKER_REQUEST_H */
