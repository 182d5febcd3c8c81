/*
 * walk.h
 *	  What an executed plan read and wrote.
 */
#ifndef QB_CAPTURE_WALK_H
#define QB_CAPTURE_WALK_H

#include "capture/call.h"

typedef struct QbAccesses
{
	List *patterns; /* QbPattern; with no calls if rows were not counted */
	List *writes;	/* QbWrite */
	double rows_counted; /* in all nodes: what the counting cost */
	bool user_table;	 /* it used one, perhaps a foreign one */
	bool temporary_table;
} QbAccesses;

/* Totals are scaled by the call's weight. */
extern void qb_walk_plan(const QbCall *call, QbAccesses *accesses);

/* Only the tables, as patterns without filters.  Reads no catalog. */
extern void qb_walk_open_tables(const QbCall *call, QbAccesses *accesses);

#endif /* QB_CAPTURE_WALK_H */
