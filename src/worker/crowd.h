/*
 * crowd.h
 *	  The most sessions that this server has had at once.
 */
#ifndef QB_WORKER_CROWD_H
#define QB_WORKER_CROWD_H

/* Any server is taken to have had this many. */
#define QB_CROWD_USUAL 10

extern void qb_crowd_init(void);

extern int qb_crowd_most(void);

/* For the launcher, which carries the figure over a restart. */
extern void qb_crowd_load(void);
extern void qb_crowd_save(void);

#endif /* QB_WORKER_CROWD_H */
