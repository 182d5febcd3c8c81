/*
 * plan.h
 *	  Searching for planner settings under which a statement runs faster.
 */
#ifndef QB_ADVISE_PLAN_H
#define QB_ADVISE_PLAN_H

#include "registry/optimization.h"
#include "replay/compare.h"

/* How the search compares, so that the caller can use many transactions. */
typedef QbComparison *(*QbCompareFunction)(QbComparer *comparer,
										   const QbQuestion *question);

/*
 * The settings that make the statement clearly faster on every exemplar, with
 * the measurement that shows it, or NULL.
 */
extern char *qb_plan_search(const QbStatement *statement,
							QbCompareFunction compare, QbComparison **proof);

/* Measure the statement with no settings, and with these. */
extern QbComparison *qb_plan_measure(const QbStatement *statement,
									 const char *settings,
									 QbCompareFunction compare);

/* The table to file its settings under, or InvalidOid.  In a transaction. */
extern Oid qb_plan_anchor(const QbStatement *statement);

/* How many times faster settings must make a statement. */
extern double qb_plan_gain_ratio(void);

#endif /* QB_ADVISE_PLAN_H */
