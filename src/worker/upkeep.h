/*
 * upkeep.h
 *	  Looking after active optimizations: their use, reach and end.
 */
#ifndef QB_WORKER_UPKEEP_H
#define QB_WORKER_UPKEEP_H

#include "worker/task.h"

/* Call before the cycle's readings are taken. */
extern void qb_upkeep_run(QbCycle *cycle);

#endif /* QB_WORKER_UPKEEP_H */
