/*
 * track.h
 *	  How statements fare in users' sessions, from one cycle to the next.
 */
#ifndef QB_WORKER_TRACK_H
#define QB_WORKER_TRACK_H

#include "worker/judge.h"

/* Live executions over some span of time. */
typedef struct QbSpan
{
	double calls;
	double mean_ms;
} QbSpan;

/* The executions since the first reading taken at or after this time. */
extern QbSpan qb_track_since(const QbTrack *track,
							 const QbStatement *statement, TimestampTz since);

/* The executions since the last reading. */
extern QbSpan qb_track_latest(const QbTrack *track,
							  const QbStatement *statement);

/* Add a reading, unless nothing has run since the last. */
extern void qb_track_read(QbCycle *cycle, const QbStatement *statement);

/* A digest of the exemplars that took far longer than this, or 0 if none. */
extern uint64 qb_track_outliers(const QbStatement *statement, double usual_ms);

/* Take the statement as it is now, and this time a call, to be normal. */
extern void qb_track_check(QbTrack *track, const QbStatement *statement,
						   double usual_ms);

/*
 * Has a change been published that only its live executions can judge?  Then
 * the checked figures are those from before the change.
 */
extern bool qb_track_awaits_calls(const QbTrack *track);

/* Start watching these statements (QbStanding) under a new layout. */
extern void qb_track_published(QbCycle *cycle, List *standings);

#endif /* QB_WORKER_TRACK_H */
