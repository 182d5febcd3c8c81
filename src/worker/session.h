/*
 * session.h
 *	  The worker's connection to its database.
 */
#ifndef QB_WORKER_SESSION_H
#define QB_WORKER_SESSION_H

/* Connect as the bootstrap superuser, with settings that are safe for one. */
extern void qb_session_open(Oid database);

#endif /* QB_WORKER_SESSION_H */
