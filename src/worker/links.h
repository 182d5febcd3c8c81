/*
 * links.h
 *	  Which of a job's statements and optimizations have to do with each other.
 *
 * An optimization names its statements by shape.  One shape may run on many
 * tables, in a schema for each tenant, so the table has to match as well.
 */
#ifndef QB_WORKER_LINKS_H
#define QB_WORKER_LINKS_H

#include "worker/task.h"

/* Index the cycle's statements, in the current memory context. */
extern void qb_links_prepare(QbCycle *cycle);

/* The statements that it serves. */
extern List *qb_links_served(const QbCycle *cycle,
							 const QbOptimization *optimization);

/* Those that any of these serves or could affect, most total time first. */
extern List *qb_links_affected(const QbCycle *cycle, List *optimizations);

/* The optimizations, in any state, that are for this statement. */
extern List *qb_links_serving(const QbCycle *cycle,
							  const QbStatement *statement);

/* The other optimizations, in any state, for any of its statements. */
extern List *qb_links_companions(const QbCycle *cycle,
								 const QbOptimization *optimization);

/* The statement's active plan settings, or NULL. */
extern QbOptimization *qb_links_plan_rule(const QbCycle *cycle,
										  const QbStatement *statement);

/*
 * Could a measurement today show that an active optimization is of no use? Not
 * if we have forgotten one of its statements, or its table has been emptied.
 */
extern bool qb_links_can_tell(const QbCycle *cycle,
							  const QbOptimization *optimization);

#endif /* QB_WORKER_LINKS_H */
