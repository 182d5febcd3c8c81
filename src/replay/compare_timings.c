/*
 * compare_timings.c
 *	  Telling a real difference between two series of runs from noise.
 *
 * A busy machine only ever adds time, so a plan is taken to cost what its
 * quickest run did.  A difference between two such figures counts if buffers,
 * which no load changes, bear it out, or else if the runs' ranks do.
 */
#include "postgres.h"

#include <math.h>

#include "replay/compare_timings.h"

/* Smaller differences come from the processor's caches. */
#define RESOLUTION_MS 0.01

/* The one-sided 1% point of the normal distribution. */
#define SIGNIFICANT_Z 2.33

/* Time to spend on repeating something quick. */
#define REPEAT_BUDGET_MS 120.0

void
qb_timings_add(QbTimings *timings, double ms, double buffers, bool cut_off)
{
	if (cut_off)
	{
		timings->cut_offs++;
		if (timings->count == 0)
		{
			timings->best_ms = Max(timings->best_ms, ms);
			timings->buffers = Max(timings->buffers, buffers);
		}
		return;
	}

	if (timings->count == 0)
	{
		timings->best_ms = ms;
		timings->buffers = buffers;
	}
	timings->best_ms = Min(timings->best_ms, ms);
	timings->buffers = Min(timings->buffers, buffers);
	if (timings->count < QB_MAX_RUNS)
		timings->ms[timings->count++] = ms;
}

QbTimings
qb_timings_plus(const QbTimings *timings, double ms)
{
	QbTimings result = *timings;

	result.best_ms += ms;
	for (int i = 0; i < result.count; i++)
		result.ms[i] += ms;
	return result;
}

int
qb_timings_runs_wanted(double ms)
{
	if (ms > 2000)
		return 1;
	if (ms > 300)
		return 2;
	if (ms * QB_MAX_RUNS < REPEAT_BUDGET_MS)
		return QB_MAX_RUNS;
	return Max(3, (int) (REPEAT_BUDGET_MS / ms));
}

double
qb_timings_cut_off(double ms)
{
	return Min(2 * ms + 30, QB_MAX_RUN_MS);
}

double
qb_timings_gain_ratio(double gain)
{
	return 1 / (1 - Min(gain, 0.999999));
}

/*
 * Mann and Whitney's test.  Series too short ever to reach significance, which
 * are those of slow statements, pass if they do not overlap.
 */
static bool
ranks_higher(const QbTimings *slow, const QbTimings *fast)
{
	double pairs = slow->count * fast->count;
	double deviation = sqrt(pairs * (slow->count + fast->count + 1) / 12);
	int higher = 0;

	for (int i = 0; i < slow->count; i++)
		for (int j = 0; j < fast->count; j++)
			higher += slow->ms[i] > fast->ms[j];

	return higher == pairs || higher - pairs / 2 >= SIGNIFICANT_Z * deviation;
}

/* Load spreads both series upwards, but leaves their quick ends apart. */
static bool
mostly_beats_best(const QbTimings *slow, const QbTimings *fast)
{
	int quicker = 0;

	for (int i = 0; i < fast->count; i++)
		quicker += fast->ms[i] < slow->best_ms;
	return quicker >= 3 && 2 * quicker > fast->count;
}

bool
qb_timings_exceed(const QbTimings *slow, const QbTimings *fast, double ratio)
{
	if (fast->count == 0 ||
		slow->best_ms < fast->best_ms * ratio + RESOLUTION_MS)
		return false;
	return slow->buffers > fast->buffers * ratio || ranks_higher(slow, fast) ||
		   mostly_beats_best(slow, fast);
}
