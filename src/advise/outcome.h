/*
 * outcome.h
 *	  Putting the result of a search into proposals and reasons.
 */
#ifndef QB_ADVISE_OUTCOME_H
#define QB_ADVISE_OUTCOME_H

#include "advise/advise.h"
#include "advise/move.h"

/* Append to the advice, in the memory context that holds it. */
extern void qb_outcome_report(QbSearch *search, QbAdvice *advice);

/* Give the reason for each of the statement's actionable patterns. */
extern void qb_outcome_note(QbAdvice *advice, const QbStatement *statement,
							const char *text);

#endif /* QB_ADVISE_OUTCOME_H */
