/*
 * estimates.h
 *	  Telling the planner what we know better, while it costs candidates.
 */
#ifndef QB_ADVISE_ESTIMATES_H
#define QB_ADVISE_ESTIMATES_H

#include "advise/model.h"

/* Compare the query's estimated rows with those that capture counted. */
extern void qb_estimates_calibrate(QbQuery *query);

/* Put around the planning of the query; end also after an error. */
extern void qb_estimates_begin(const QbModel *model, const QbQuery *query);
extern void qb_estimates_end(void);

#endif /* QB_ADVISE_ESTIMATES_H */
