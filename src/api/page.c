/*
 * page.c
 *	  Times and durations as a report words them.
 */
#include "postgres.h"

#include <math.h>

#include "pgtime.h"
#include "utils/timestamp.h"

#include "api/page.h"

char *
qb_page_duration(double ms)
{
	static const struct
	{
		const char *name;
		double ms;
	} units[] = {{"days", SECS_PER_DAY * 1000.0},
				 {"h", SECS_PER_HOUR * 1000.0},
				 {"min", SECS_PER_MINUTE * 1000.0},
				 {"s", 1000},
				 {"ms", 1}};
	int unit = 0;
	double amount;
	int decimals;

	while (unit < lengthof(units) - 1 && fabs(ms) < 2 * units[unit].ms)
		unit++;
	amount = fabs(ms) / units[unit].ms;
	decimals = amount == 0 ? 0 : (amount < 10) + (amount < 1) + (amount < 0.1);
	return psprintf("%.*f %s", decimals, ms / units[unit].ms,
					units[unit].name);
}

char *
qb_page_moment(TimestampTz moment)
{
	pg_time_t seconds = timestamptz_to_time_t(moment);
	char words[32];

	pg_strftime(words, sizeof(words), "%Y-%m-%d %H:%M:%S",
				pg_localtime(&seconds, session_timezone));
	return pstrdup(words);
}
