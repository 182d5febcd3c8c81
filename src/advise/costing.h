/*
 * costing.h
 *	  A statement's cost under the chosen candidates, planned only once.
 */
#ifndef QB_ADVISE_COSTING_H
#define QB_ADVISE_COSTING_H

#include "advise/whatif.h"

/* The first call for a query must come before anything new is chosen. */
extern const QbCosting *qb_costing_of(const QbModel *model, QbQuery *query);

#endif /* QB_ADVISE_COSTING_H */
