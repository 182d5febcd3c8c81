/*
 * answer.h
 *	  Whether two replays came to the same outcome.
 *
 * Answers can be compared only if they were taken under one snapshot.
 */
#ifndef QB_REPLAY_ANSWER_H
#define QB_REPLAY_ANSWER_H

#include "replay/replay.h"

/* A digest of one run's outcome.  All zeroes is "not known". */
typedef struct QbAnswer
{
	bool has_rows; /* it ran to its end */
	int sqlstate;  /* or it raised this error */

	/* Of what the statement determines; the rest is left out. */
	uint64 count;
	uint64 contents;
	uint64 order;
} QbAnswer;

/* Like qb_replay_run(), which see.  A run that is cut off has no answer. */
extern bool qb_answer_run(const QbReplay *replay, const QbLayout *layout,
						  double timeout_ms, QbMeasurement *result,
						  QbAnswer *answer);

/* Do both have rows, and not the same? */
extern bool qb_answer_has_other_rows(const QbAnswer *before,
									 const QbAnswer *after);

/*
 * What is wrong with after, such as "returned other rows", or NULL.  Never
 * holds constants.  An error counts unless before has one too.
 */
extern char *qb_answer_fault(const QbAnswer *before, const QbAnswer *after);

/*
 * Run two statements to see whether the second can stand in for the first.
 * Here every value has to agree, determined or not, and so do the sort keys
 * row by row.  Only floating-point totals may differ, in their last digits.
 */
extern bool qb_answer_is_same(const QbReplay *original, const QbReplay *other,
							  double timeout_ms);

#endif /* QB_REPLAY_ANSWER_H */
