/*
 * scrub.h
 *	  Ridding our files of the values that version 0.1 put there.
 */
#ifndef QB_WORKER_SCRUB_H
#define QB_WORKER_SCRUB_H

#include "worker/task.h"

/* What takes no catalog, for every database, as the server starts. */
extern void qb_scrub_files(void);

/* Before the registry is saved, outside any transaction. */
extern void qb_scrub_journal(QbCycle *cycle);

/* The same where tuning is off, and so no registry is loaded. */
extern void qb_scrub_idle_journal(void);

#endif /* QB_WORKER_SCRUB_H */
