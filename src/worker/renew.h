/*
 * renew.h
 *	  Rebuilding an index that has bloated or decayed.
 */
#ifndef QB_WORKER_RENEW_H
#define QB_WORKER_RENEW_H

#include "worker/task.h"

/*
 * For a statement that has come to read much more: rebuild those of objects
 * that it uses (by id) and that wear can explain.  Returns whether any was.
 */
extern bool qb_renew_if_worn(QbCycle *cycle, List *objects, List *used);

#endif /* QB_WORKER_RENEW_H */
