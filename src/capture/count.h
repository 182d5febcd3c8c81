/*
 * count.h
 *	  Counting the rows of just the plan nodes that patterns need.
 */
#ifndef QB_CAPTURE_COUNT_H
#define QB_CAPTURE_COUNT_H

#include "executor/execdesc.h"

/*
 * An instrumentation option that the server does not know.  It gives every
 * node its counters, in parallel workers too.  If it is the only one set, no
 * one else reads them.
 */
#define QB_INSTRUMENT_COUNTS (1 << 30)

/* After ExecutorStart: make the counting cheap, if it is for us alone. */
extern void qb_count_trim(QueryDesc *query);

/* The node's inputs (PlanState), leaving out subplans in expressions. */
extern List *qb_count_inputs(PlanState *node);

extern bool qb_count_is_table_scan(const PlanState *node);
extern bool qb_count_is_join(const PlanState *node);

/* Totals over all loops so far; 0 for a node that has no counters. */
extern double qb_count_rows(const PlanState *node);
extern double qb_count_loops(const PlanState *node);

#endif /* QB_CAPTURE_COUNT_H */
