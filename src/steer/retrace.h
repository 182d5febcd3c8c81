/*
 * retrace.h
 *	  A plan node that lets a scan through any index move backward.
 */
#ifndef QB_STEER_RETRACE_H
#define QB_STEER_RETRACE_H

#include "nodes/plannodes.h"

extern void qb_retrace_init(void);

/*
 * Does this part of a finished plan fetch one table's rows by way of an index,
 * or of an index and its overflow index?
 */
extern bool qb_retrace_suits(Plan *input);

/* The node, on top of an input that suits it. */
extern Plan *qb_retrace_make(Plan *input);

/* A target list that takes each column of input from varno. */
extern List *qb_retrace_columns(const Plan *input, int varno);

#endif /* QB_STEER_RETRACE_H */
