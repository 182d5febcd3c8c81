/*
 * listing.h
 *	  What the functions that return rows have in common.
 */
#ifndef QB_API_LISTING_H
#define QB_API_LISTING_H

#include "fmgr.h"
#include "nodes/execnodes.h"

#define QB_LISTING_MAX_COLUMNS 32

/* The result being built.  Add each column in order, then end the row. */
typedef struct QbListing
{
	ReturnSetInfo *result;
	int column;
	Datum values[QB_LISTING_MAX_COLUMNS];
	bool nulls[QB_LISTING_MAX_COLUMNS];
} QbListing;

extern void qb_listing_begin(QbListing *listing, FunctionCallInfo fcinfo);
extern void qb_listing_add(QbListing *listing, Datum value);
extern void qb_listing_add_or_null(QbListing *listing, Datum value,
								   bool present);
extern void qb_listing_add_text(QbListing *listing, const char *text_or_null);
extern void qb_listing_end_row(QbListing *listing);

/* With pg_read_all_stats, everything; else the caller's own. */
extern bool qb_listing_may_see_all(void);
extern bool qb_listing_may_see_role(Oid role);
extern bool qb_listing_may_see_table(Oid relid);

#endif /* QB_API_LISTING_H */
