/*
 * watchdog.h
 *	  Making workers give way to whoever waits for their locks.
 */
#ifndef QB_WORKER_WATCHDOG_H
#define QB_WORKER_WATCHDOG_H

/*
 * Look at every worker once, and interrupt those that are in the way or have
 * to stop.  Returns the milliseconds until the next look, or -1 if there is no
 * worker.
 */
extern int qb_watchdog_patrol(void);

#endif /* QB_WORKER_WATCHDOG_H */
