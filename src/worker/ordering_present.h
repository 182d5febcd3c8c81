/*
 * ordering_present.h
 *	  What the statistics say of the order that a leaf has now.
 */
#ifndef QB_WORKER_ORDERING_PRESENT_H
#define QB_WORKER_ORDERING_PRESENT_H

#include "registry/registry.h"
#include "workload/statement.h"

/* A leaf of a few pages is read as quickly in any order. */
#define QB_ORDERING_MIN_BYTES (32 * BLCKSZ)

/* Do they show that it has this order already? */
extern bool qb_ordering_is_in_order(const QbOptimization *ordering, Oid leaf);

/*
 * The doubt, or NULL, that a user's index gains from the present order in
 * scans for which none of the table's known statements accounts.
 */
extern const char *qb_ordering_present_doubt(const QbOptimization *ordering,
											 Oid leaf, List *statements);

#endif /* QB_WORKER_ORDERING_PRESENT_H */
