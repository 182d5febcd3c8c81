/*
 * whatif.h
 *	  What the planner makes of a statement, supposing the chosen candidates.
 */
#ifndef QB_ADVISE_WHATIF_H
#define QB_ADVISE_WHATIF_H

#include "advise/model.h"

typedef struct QbCosting
{
	List *supposed;	 /* the chosen candidates that bear on the statement */
	List *used;		 /* those of them that its plans read */
	double cost;	 /* the mean over its exemplars */
	bool has_failed; /* one could not be planned, and counts as very dear */
} QbCosting;

/* Fill in the rest of a costing that has only its supposed candidates. */
extern void qb_whatif_plan(const QbModel *model, const QbQuery *query,
						   QbCosting *costing);

#endif /* QB_ADVISE_WHATIF_H */
