/*
 * ordering_ties.h
 *	  Does a query's ORDER BY leave the order of any rows open?
 */
#ifndef QB_WORKER_ORDERING_TIES_H
#define QB_WORKER_ORDERING_TIES_H

#include "nodes/parsenodes.h"

/*
 * True unless it provably does not.  The query need not have been rewritten,
 * and may be changed.  Needs a transaction.
 */
extern bool qb_ordering_may_tie(Query *query);

/* A copy of a view's query, or NULL if this is no view or it is locked. */
extern Query *qb_ordering_view_query(Oid relid);

/* Does it give row_number() to all its rows, in an order that may tie? */
extern bool qb_ordering_numbers_ties(Query *query);

#endif /* QB_WORKER_ORDERING_TIES_H */
