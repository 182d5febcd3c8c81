/*
 * guard.h
 *	  Getting our objects and our worker out of the way of users' DDL.
 */
#ifndef QB_WORKER_GUARD_H
#define QB_WORKER_GUARD_H

extern void qb_guard_init(void);

#endif /* QB_WORKER_GUARD_H */
