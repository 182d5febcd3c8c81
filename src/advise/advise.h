/*
 * advise.h
 *	  From a workload to the set of changes worth trying.
 */
#ifndef QB_ADVISE_ADVISE_H
#define QB_ADVISE_ADVISE_H

#include "advise/group.h"
#include "registry/registry.h"

typedef struct QbAdvice
{
	List *proposals; /* QbOptimization, most valuable first */
	List *notes;	 /* QbNote */
	List *postponed; /* QbGroup: those that met a lock */
} QbAdvice;

/*
 * Choose the indexes and orderings to add, given what exists and leaving out
 * what is banned, within the budget, for each of these groups (QbGroup).
 * orderable says whether a leaf is quiet enough to be reordered.  Needs a
 * transaction and a snapshot, and leaves no lock behind.
 */
extern QbAdvice *qb_advise_groups(const QbRegistry *registry, List *groups,
								  bool (*orderable)(Oid leaf));

/*
 * The same for one statement of the caller's, however seldom it runs.  Raises
 * if it cannot be planned.
 */
extern QbAdvice *qb_advise_statement(const QbRegistry *registry,
									 const QbStatement *statement);

#endif /* QB_ADVISE_ADVISE_H */
