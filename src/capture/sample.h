/*
 * sample.h
 *	  Choosing the calls that are worth a closer look.
 */
#ifndef QB_CAPTURE_SAMPLE_H
#define QB_CAPTURE_SAMPLE_H

#include "nodes/plannodes.h"

/* A call that takes this long is always recorded, and stands for itself. */
#define QB_SLOW_MS 1.0

extern void qb_sample_init(void);

/*
 * Before a call: 0 to leave it alone, or else the number of quick calls that
 * it stands for.  The plan must use a relation.
 */
extern int qb_sample_choose(const PlannedStmt *plan);

/* After a call that was chosen, or was slow. */
extern void qb_sample_learn(const PlannedStmt *plan, double elapsed_ms,
							bool chosen);

#endif /* QB_CAPTURE_SAMPLE_H */
