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

	/* Do not run "before" to its end just to compare the rows. */
	bool ignore_rows;

	/* Time nothing: run each plan once, to see whether it fails. */
	bool errors_only;

	bool plan_only;
} QbQuestion;

/* What one layout did; figures are per call, over the exemplars that ran. */
typedef struct QbOutcome
{
	double ms; /* includes what it would spend on JIT beyond the other side */
	double replay_ms;  /* as measured */
	double compile_ms; /* all that it would spend on JIT, by estimate */
	double buffers;
	bool cut_off;		 /* the figures are lower bounds */
	List *optimizations; /* ids of our indexes that its plans read */
	List *indexes;		 /* OIDs of all indexes that they read */
	char *outline; /* of the first plan that differs, or else of the first */
	bool uses_jit;
	int sqlstate; /* of an error that some exemplar raised, or 0 */
} QbOutcome;

typedef struct QbComparison
{
	bool planned;  /* some exemplar could be planned */
	bool differs;  /* some exemplar's two plans differ */
	bool measured; /* and those were run; if not, the rest is unset */
	QbOutcome before;
	QbOutcome after;

	/*
	 * What went wrong under "after" alone, as in qb_answer_fault(), or NULL.
	 * If so it loses, measured or not.
	 */
	char *fault;
	bool other_rows; /* rather than an error */

	/* It could not be run, and "after" would set JIT to work.  That loses. */
	bool starts_compiling;

	/* Each of these is clear of noise. */
	bool gains;			  /* overall, by min_gain */
	bool gains_always;	  /* on every exemplar whose plan differs */
	bool loses;			  /* on some exemplar */
	bool loses_overall;	  /* "before" is the better by min_gain */
	bool only_reads_more; /* far more buffers, for no less time */
} QbComparison;

/* It lives in the current memory context, and so do its comparisons. */
extern QbComparer *qb_compare_create(void);

/* Needs a transaction and a snapshot.  Raises only as a replay does. */
extern QbComparison *qb_compare(QbComparer *comparer,
								const QbQuestion *question);

/* How a statement lost, as in "a statement took ...".  Holds no constants. */
extern char *qb_compare_describe_loss(const QbComparison *found);

#endif /* QB_REPLAY_COMPARE_H */
