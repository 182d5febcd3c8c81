/*
 * optimizations.h
 *	  The row that recommendations() and advise() share.
 */
#ifndef QB_API_OPTIMIZATIONS_H
#define QB_API_OPTIMIZATIONS_H

#include "api/listing.h"
#include "registry/optimization.h"

/* serves is the text[] of the statements that it is for. */
extern void qb_optimizations_add_recommendation(QbListing *listing,
												const QbOptimization *item,
												Datum serves);

#endif /* QB_API_OPTIMIZATIONS_H */
