/*
 * determined.h
 *	  Which parts of a query's result do not depend on its plan.
 */
#ifndef QB_REPLAY_DETERMINED_H
#define QB_REPLAY_DETERMINED_H

#include "nodes/parsenodes.h"

/* How far SQL fixes a value; each says less than the one before. */
typedef enum QbCertainty
{
	QB_CERTAIN_EXACTLY,
	QB_CERTAIN_UP_TO_EQUALITY, /* it may be 1.0 or 1.00 */
	QB_CERTAIN_NOT
} QbCertainty;

typedef struct QbDetermined
{
	bool row_count; /* if not even this is determined, nothing is */

	/* These have an element for each target entry, junk included. */
	QbCertainty *columns;  /* in the set of rows */
	QbCertainty *in_order; /* in their sequence: only sort keys can be */
} QbDetermined;

/*
 * In doubt a value is taken to be open.  is_cut_short says that the caller may
 * stop before the last row.
 */
extern QbDetermined qb_determined_find(const Query *query, bool is_cut_short);

#endif /* QB_REPLAY_DETERMINED_H */
