/*
 * predicate.h
 *	  Which of a statement's constants may go into an index's definition.
 */
#ifndef QB_ADVISE_PREDICATE_H
#define QB_ADVISE_PREDICATE_H

#include "advise/model.h"

/*
 * Compare the query's accesses with those of its other exemplars (a list of
 * lists), to mark the conditions that are fixed and disarm the expressions
 * that are not.
 */
extern void qb_predicate_find_fixed(QbQuery *query, List *other_accesses);

/* Would the planner, with our help, prove the predicate from the clauses? */
extern bool qb_predicate_follows(List *predicate, List *clauses);

#endif /* QB_ADVISE_PREDICATE_H */
