/*
 * verdict.h
 *	  Whether a captured pattern deserves the advisor's attention.
 */
#ifndef QB_ADVISE_VERDICT_H
#define QB_ADVISE_VERDICT_H

#include "workload/statement.h"

/* Rows scanned in a call, as a share of the table's rows. */
extern double qb_verdict_scan_ratio(const QbPattern *pattern);

/*
 * Is the pattern optimizable and hot?  Unless reason is NULL, it gets the
 * explanation either way.
 */
extern bool qb_verdict_is_actionable(const QbStatement *statement,
									 const QbPattern *pattern, char **reason);

#endif /* QB_ADVISE_VERDICT_H */
