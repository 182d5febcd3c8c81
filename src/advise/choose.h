/*
 * choose.h
 *	  Choosing the set of candidates for a group of related tables.
 */
#ifndef QB_ADVISE_CHOOSE_H
#define QB_ADVISE_CHOOSE_H

#include "advise/move.h"

/* Leaves is_chosen set on the winners, and each query's costing under them. */
extern void qb_choose_set(QbSearch *search);

#endif /* QB_ADVISE_CHOOSE_H */
