/*
 * proposal.h
 *	  A candidate as SQL, and as the registry knows it.
 */
#ifndef QB_ADVISE_PROPOSAL_H
#define QB_ADVISE_PROPOSAL_H

#include "advise/model.h"

/* Both need search_path to be pg_catalog, so that names come out qualified. */
extern QbOptimization *qb_proposal_create(const QbCandidate *candidate);

/* Does an earlier verdict, ours or a person's, rule the candidate out? */
extern bool qb_proposal_is_barred(const QbCandidate *candidate);

#endif /* QB_ADVISE_PROPOSAL_H */
