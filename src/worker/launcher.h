/*
 * launcher.h
 *	  The process that starts background cycles and watches all workers.
 */
#ifndef QB_WORKER_LAUNCHER_H
#define QB_WORKER_LAUNCHER_H

extern void qb_launcher_register(void);
extern PGDLLEXPORT void qb_launcher_main(Datum arg);

#endif /* QB_WORKER_LAUNCHER_H */
