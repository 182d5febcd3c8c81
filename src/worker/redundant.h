/*
 * redundant.h
 *	  Noticing that the user has built an index that makes ours needless.
 */
#ifndef QB_WORKER_REDUNDANT_H
#define QB_WORKER_REDUNDANT_H

#include "registry/optimization.h"

/*
 * If on every leaf an index of the user's does all that ours does, return the
 * quoted name of one; otherwise NULL.  Needs a transaction.
 * Sets *met_lock if something was locked, and so could not be looked at.
 */
extern char *qb_redundant_find(const QbOptimization *optimization,
							   bool *met_lock);

#endif /* QB_WORKER_REDUNDANT_H */
