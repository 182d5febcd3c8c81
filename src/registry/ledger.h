/*
 * ledger.h
 *	  Decisions that have no object of their own to carry a mark.
 *
 * Bans, orderings and plan settings are listed in the comment on our schema,
 * which reaches standbys and dumps.  It is parsed as untrusted input.
 */
#ifndef QB_REGISTRY_LEDGER_H
#define QB_REGISTRY_LEDGER_H

#include "registry/mark.h"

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

typedef struct QbLedgerEntry
{
	QbMark verdict;
	Oid relid; /* InvalidOid while no table has the name */
	uint64 name_hash;
	TimestampTz since;
	char *definition; /* empty if it could hold constants */
} QbLedgerEntry;

/*
 * The active orderings (QbLedgerEntry) of this root table, which a change
 * invalidates as well.
 */
extern List *qb_ledger_orderings(Oid relid);

/* Does an optimization in this state belong in the ledger? */
extern bool qb_ledger_holds(QbKind kind, QbState state);

/* The entries (QbLedgerEntry), less those of dropped tables. */
extern List *qb_ledger_read(void);

/*
 * In the current transaction, add, change or remove the optimization's entry,
 * and bring the tables' names up to date; with NULL, only the latter.  Raises
 * if a newer library wrote the ledger.
 */
extern void qb_ledger_update(const QbOptimization *optimization);

#endif /* QB_REGISTRY_LEDGER_H */
