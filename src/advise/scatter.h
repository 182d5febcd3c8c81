/*
 * scatter.h
 *	  How close together the rows with like values of a key lie.
 */
#ifndef QB_ADVISE_SCATTER_H
#define QB_ADVISE_SCATTER_H

#include "advise/model.h"

/*
 * Of the rows that a search on key finds, if it finds this share of the table:
 * how many have a next row that it finds too.  From selectivity (scattered) to
 * 1 (packed).  Under an ordering, or as the rows lie now if that is NULL.
 */
extern double qb_scatter_density(QbKey *key, const QbCandidate *ordering,
								 double selectivity);

/* The same as the rows lie now, for a fixed selectivity: it is memoized. */
extern double qb_scatter_present_density(QbKey *key, double selectivity);

/* The heap pages that such a search reads, as a share of all. */
extern double qb_scatter_page_share(const QbTable *table, double selectivity,
									double density);

/* Do the leaf's statistics say that the column follows the physical order? */
extern bool qb_scatter_follows_order(const QbLeaf *leaf, const QbKey *key);

#endif /* QB_ADVISE_SCATTER_H */
