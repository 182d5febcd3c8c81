/*
 * fingerprint.h
 *	  Hashes of what estimates depend on, to find them again in the memo.
 *
 * A table's takes in the state of its data, and each of the others takes in
 * its table's.
 */
#ifndef QB_ADVISE_FINGERPRINT_H
#define QB_ADVISE_FINGERPRINT_H

#include "advise/model.h"

extern uint64 qb_fingerprint_table(const QbTable *table);
extern uint64 qb_fingerprint_key(const QbKey *key);
extern uint64 qb_fingerprint_candidate(const QbCandidate *candidate);

/* Of the server's planner settings. */
extern uint64 qb_fingerprint_settings(void);

/* cost is what the planner makes of the query as things stand. */
extern uint64 qb_fingerprint_query(const QbQuery *query, double cost);

#endif /* QB_ADVISE_FINGERPRINT_H */
