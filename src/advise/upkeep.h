/*
 * upkeep.h
 *	  What an index would have cost the writes that we have seen.
 */
#ifndef QB_ADVISE_UPKEEP_H
#define QB_ADVISE_UPKEEP_H

#include "advise/model.h"

/* Set write_ms and ends_hot_updates of a candidate that has been sized. */
extern void qb_upkeep_charge(QbCandidate *candidate);

#endif /* QB_ADVISE_UPKEEP_H */
