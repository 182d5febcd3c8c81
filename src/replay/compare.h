/*
 * compare.h
 *	  Measuring one statement under two layouts.
 */
#ifndef QB_REPLAY_COMPARE_H
#define QB_REPLAY_COMPARE_H

#include "replay/replay.h"
#include "replay/compare_timings.h"

/*
 * Remembers the runs of each exemplar under each plan, so that no plan is
 * measured twice.  Good until the data or its order changes.
 */
typedef struct QbComparer QbComparer;

typedef struct QbQuestion
{
	const QbStatement *statement;
	QbLayout before;
	QbLayout after;
	double min_gain;

	/* Do not cut "before" off until it has taken this much longer. */
	double patience_ms;

	/* Only a gain is of interest: give up on "after" once it has none. */
	bool gain_or_nothing;

	/* Under "before", plan without the parameters' values. */
	bool generic_before;

	bool plan_only;
} QbQuestion;

/* What one layout did; figures are per call, over the exemplars that ran. */
typedef struct QbOutcome
{
	double ms;
	double buffers;
	bool cut_off;		 /* the figures are lower bounds */
	List *optimizations; /* ids of our indexes that its plans read */
	List *indexes;		 /* OIDs of all indexes that they read */
	char *outline; /* of the first plan that differs, or else of the first */
	bool uses_jit;
} QbOutcome;

typedef struct QbComparison
{
	bool planned;  /* some exemplar could be planned */
	bool differs;  /* some exemplar's two plans differ */
	bool measured; /* and those were run; if not, the rest is unset */
	QbOutcome before;
	QbOutcome after;

	/* Each of these is clear of noise. */
	bool gains;			  /* overall, by min_gain */
	bool gains_always;	  /* on every exemplar whose plan differs */
	bool loses;			  /* on some exemplar */
	bool loses_overall;	  /* "before" is the better by min_gain */
	bool only_reads_more; /* far more buffers, for no less time */
} QbComparison;

/* It lives in the current memory context, and so do its comparisons. */
extern QbComparer *qb_compare_create(void);

/* Needs a transaction and a snapshot.  Raises only when cancelled. */
extern QbComparison *qb_compare(QbComparer *comparer,
								const QbQuestion *question);

#endif /* QB_REPLAY_COMPARE_H */
