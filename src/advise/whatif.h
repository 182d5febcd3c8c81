/*
 * whatif.h
 *	  What the planner makes of a statement, supposing the chosen candidates.
 */
#ifndef QB_ADVISE_WHATIF_H
#define QB_ADVISE_WHATIF_H

#include "advise/model.h"

typedef struct QbCosting
{
	List *supposed; /* the chosen candidates that bear on the statement */
	List *used;		/* those of them that its plans read */
	double cost;	/* the mean over its exemplars */
} QbCosting;

/* Plans only if this choice of the query's candidates is new. */
extern const QbCosting *qb_whatif_cost(QbModel *model, QbQuery *query);

#endif /* QB_ADVISE_WHATIF_H */
