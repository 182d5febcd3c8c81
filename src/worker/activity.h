/*
 * activity.h
 *	  What a database's worker is doing now.
 */
#ifndef QB_WORKER_ACTIVITY_H
#define QB_WORKER_ACTIVITY_H

#include "worker/slot.h"

typedef struct QbActivity
{
	int pid;
	QbJobKind job;
	TimestampTz started_at;
	QbProgress progress;
	const char *step; /* of an index build, or NULL */
} QbActivity;

/* Returns false if the database has no worker. */
extern bool qb_activity_read(Oid database, QbActivity *activity);

#endif /* QB_WORKER_ACTIVITY_H */
