/*
 * ordering_gain.c
 *	  How much an ordering must save, since it cannot be undone.
 */
#include "postgres.h"

#include "worker/ordering_gain.h"

/* A statement's count of calls decays, and holds no more than this long's. */
#define MEMORY_US (10 * USECS_PER_DAY)

double
qb_ordering_weekly_calls(const QbStatement *statement, TimestampTz now)
{
	int64 seen_us = Min(now - statement->first_seen, MEMORY_US);

	return statement->calls / list_length(statement->exemplars) *
		   (double) QB_ORDERING_WEEK_US / (double) Max(seen_us, USECS_PER_SEC);
}

char *
qb_ordering_shortfall(double weekly_ms, double rewrite_ms)
{
	if (weekly_ms >= rewrite_ms)
		return NULL;
	return psprintf("too little gain: at the rate of calls seen it would save "
					"at most %.0f ms a week, and the rewrite takes about "
					"%.0f ms",
					weekly_ms, rewrite_ms);
}
