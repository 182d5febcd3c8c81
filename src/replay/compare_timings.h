/*
 * compare_timings.h
 *	  Telling a real difference between two series of runs from noise.
 */
#ifndef QB_REPLAY_COMPARE_TIMINGS_H
#define QB_REPLAY_COMPARE_TIMINGS_H

#define QB_MAX_RUNS 12

/* A statement is slower if it takes this many times as long. */
#define QB_LOSS_RATIO 1.2

/* No replay runs for longer. */
#define QB_MAX_RUN_MS 60000.0

/* The runs of one exemplar under one plan. */
typedef struct QbTimings
{
	int count; /* runs that finished */
	double ms[QB_MAX_RUNS];
	int cut_offs;	/* runs that did not */
	double best_ms; /* a lower bound while none has finished */
	double buffers; /* likewise */
} QbTimings;

extern void qb_timings_add(QbTimings *timings, double ms, double buffers,
						   bool cut_off);

/* The same runs, had each taken this much longer. */
extern QbTimings qb_timings_plus(const QbTimings *timings, double ms);

/* How many runs to spend on something that takes this long. */
extern int qb_timings_runs_wanted(double ms);

/* How long to wait for the rival of a plan that takes this long. */
extern double qb_timings_cut_off(double ms);

/* The ratio of two times that makes a gain of this share. */
extern double qb_timings_gain_ratio(double gain);

/* Does slow take ratio times as long as fast, by more than noise explains? */
extern bool qb_timings_exceed(const QbTimings *slow, const QbTimings *fast,
							  double ratio);

#endif /* QB_REPLAY_COMPARE_TIMINGS_H */
