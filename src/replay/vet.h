/*
 * vet.h
 *	  Deciding, on its parse tree, whether a SELECT may be planned and run.
 */
#ifndef QB_REPLAY_VET_H
#define QB_REPLAY_VET_H

#include "replay/replay.h"

/*
 * Vet replay->query, which is rewritten and has parameter_count parameters,
 * and set cannot_plan or cannot_run as needed.  Takes out its row locks, and
 * the calls that the planner would have made.  Raises if the current role may
 * not run it.
 */
extern void qb_vet_query(QbReplay *replay, int parameter_count);

#endif /* QB_REPLAY_VET_H */
