/*
 * move.h
 *	  What one change to the chosen set is worth.
 */
#ifndef QB_ADVISE_MOVE_H
#define QB_ADVISE_MOVE_H

#include "advise/model.h"

typedef struct QbSearch
{
	QbModel *model;
	double price_per_byte;
	double free_bytes;	  /* of the budget, after what is chosen */
	bool budget_binds;	  /* a good move was turned down for want of room */
	TimestampTz deadline; /* for refinements */
} QbSearch;

typedef struct QbMove
{
	List *added;   /* QbCandidate */
	List *removed; /* QbCandidate */

	double gain;		 /* weighted sum of the logarithms of speed-ups */
	double net;			 /* that, less the price of the indexes */
	double saved_ms;	 /* in the calls seen so far */
	double write_ms;	 /* what it adds to the writes seen so far */
	double best_speedup; /* of any one statement */
	double worst_speedup;
	bool is_idle; /* no plan would use one of the added */
} QbMove;

/* Set the queries' weights and starting costs. */
extern void qb_move_prepare(QbSearch *search);

/* Work out the move's figures.  The choice is left as it was. */
extern void qb_move_weigh(QbSearch *search, QbMove *move);

/*
 * Is a weighed move both worthwhile and permitted?  If a rule forbids it, the
 * statements that lose by that are told why.
 */
extern bool qb_move_is_good(QbSearch *search, const QbMove *move);

extern void qb_move_make(QbSearch *search, const QbMove *move);

/* The gain of the present choice over the start, and that less its price. */
extern double qb_move_total_gain(const QbSearch *search);
extern double qb_move_total_net(const QbSearch *search);

extern double qb_move_price(const QbSearch *search,
							const QbCandidate *candidate);

/* How many times faster the query would be at one cost than at another. */
extern double qb_move_speedup(const QbQuery *query, double from, double to);

#endif /* QB_ADVISE_MOVE_H */
