/*
 * filter.h
 *	  The columns that a scan's conditions test, and how.
 */
#ifndef QB_CAPTURE_FILTER_H
#define QB_CAPTURE_FILTER_H

#include "nodes/execnodes.h"

#include "workload/statement.h"

/*
 * Add a table scan's filters to its pattern.  join_keys are the positions in
 * its target list that joins above it test.  fixed_params are the executor
 * parameters that do not come from an outer row.
 */
extern void qb_filter_collect(ScanState *scan, const Bitmapset *join_keys,
							  const Bitmapset *fixed_params,
							  QbPattern *pattern);

/* The Vars in an expression, but for those in aggregates. */
extern List *qb_filter_vars(Node *expression);

#endif /* QB_CAPTURE_FILTER_H */
