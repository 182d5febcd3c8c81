/*
 * progress.h
 *	  Saying what long work is doing, and pausing it for tests.
 */
#ifndef QB_BASE_PROGRESS_H
#define QB_BASE_PROGRESS_H

typedef void (*QbProgressListener)(const char *phase, Oid relid,
								   double percent);

/* Set by the worker; without one, reports go nowhere. */
extern QbProgressListener qb_progress_listener;

/* The phase is a short fixed phrase; percent is how much of it is done. */
extern void qb_progress_report(const char *phase, Oid relid, double percent);

/*
 * While the developer setting query_booster.stop_at names this point, log
 * 'stopped at "<name>"' and wait, accepting interrupts and reloads.
 */
extern void qb_progress_stop_point(const char *name);

#endif /* QB_BASE_PROGRESS_H */
