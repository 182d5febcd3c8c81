/*
 * statistics.h
 *	  Extended statistics for filters whose row counts the planner misjudges.
 */
#ifndef QB_ADVISE_STATISTICS_H
#define QB_ADVISE_STATISTICS_H

#include "registry/optimization.h"
#include "workload/statement.h"

/*
 * Replay a join once, and return the statistics (QbOptimization) that could
 * mend its estimates.  Needs a transaction and a snapshot.
 */
extern List *qb_statistics_propose(const QbStatement *statement);

#endif /* QB_ADVISE_STATISTICS_H */
