/*
 * job.h
 *	  What a database's worker is started to do.
 */
#ifndef QB_WORKER_JOB_H
#define QB_WORKER_JOB_H

#include "datatype/timestamp.h"

typedef enum QbJobKind
{
	QB_JOB_CYCLE, /* from the launcher */
	QB_JOB_RUN,	  /* this and the rest are a person's calls */
	QB_JOB_APPLY,
	QB_JOB_REVERT,
	QB_JOB_BAN,
	QB_JOB_UNBAN,
	QB_JOB_KEEP,
	QB_JOB_REMOVE_ALL,
	QB_JOB_RESET
} QbJobKind;

typedef struct QbJob
{
	QbJobKind kind;
	int64 id; /* of the optimization, as the person gave it */
} QbJob;

/*
 * Carry out the job, outside any transaction.  Notices and errors reach the
 * person who asked.  Returns when this database next needs a cycle even if
 * nothing new is recorded, or 0 for never.
 */
extern TimestampTz qb_job_run(const QbJob *job);

#endif /* QB_WORKER_JOB_H */
