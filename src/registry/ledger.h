/*
 * ledger.h
 *	  Decisions that have no object of their own to carry a mark.
 *
 * Bans, orderings and plan settings are listed in the comment on our schema,
 * which reaches standbys and dumps.  It is parsed as untrusted input.
 */
#ifndef QB_REGISTRY_LEDGER_H
#define QB_REGISTRY_LEDGER_H

#include "registry/optimization.h"

typedef struct QbPlanRule
{
	int id;
	uint64 shape;
	char *settings; /* the optimization's definition */
} QbPlanRule;

/*
 * The active plan rules (QbPlanRule) anchored on this root table.  A change
 * invalidates the table's relcache entry.
 */
extern List *qb_ledger_plan_rules(Oid relid);

#endif /* QB_REGISTRY_LEDGER_H */
