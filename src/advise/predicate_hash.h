/*
 * predicate_hash.h
 *	  Making hash guards, which let a predicate pick values that it may not
 *	  show.
 */
#ifndef QB_ADVISE_PREDICATE_HASH_H
#define QB_ADVISE_PREDICATE_HASH_H

#include "advise/model.h"

/* A hash guard that follows from the clause, or NULL; see steer/proof.h. */
extern Node *qb_predicate_hash_guard(const QbTable *table, Node *clause);

#endif /* QB_ADVISE_PREDICATE_HASH_H */
