/*
 * window.c
 *	  The syntax and meaning of query_booster.maintenance_window.
 *
 * As in "Sat,Sun 01:00-05:00; Mon-Fri 22:00-04:00".  Days hold for the hours
 * that follow them, up to a semicolon or more days.  Hours that cross midnight
 * belong to the day on which they start.
 */
#include "postgres.h"

#include "parser/scansup.h"
#include "pgtime.h"
#include "utils/datetime.h"
#include "utils/timestamp.h"

#include "base/window.h"

#define DAY_COUNT 7
#define EVERY_DAY ((1 << DAY_COUNT) - 1)
#define MINUTES_PER_DAY (HOURS_PER_DAY * MINS_PER_HOUR)
#define MINUTES_PER_WEEK (DAY_COUNT * MINUTES_PER_DAY)

/* Skip spaces, and then the character if it comes next. */
static bool
take(const char **input, char wanted)
{
	while (scanner_isspace(**input))
		(*input)++;
	if (**input != wanted)
		return false;
	if (wanted != '\0')
		(*input)++;
	return true;
}

/* Three or more letters of a day's name give 0 for Sunday to 6; else -1. */
static int
parse_day(const char **input)
{
	size_t length = 0;

	if (take(input, '\0'))
		return -1;
	while (isalpha((unsigned char) (*input)[length]))
		length++;

	for (int day = 0; day < DAY_COUNT && length >= 3; day++)
	{
		if (pg_strncasecmp(*input, days[day], length) == 0)
		{
			*input += length;
			return day;
		}
	}
	return -1;
}

/* Add a day or a range of days to the mask. */
static const char *
parse_days(const char **input, int *day_mask)
{
	int first = parse_day(input);
	int last = take(input, '-') ? parse_day(input) : first;

	if (first < 0 || last < 0)
		return "Days are written Mon, Tue, Wed, Thu, Fri, Sat and Sun, and hours as in 01:00-05:00.";

	*day_mask |= 1 << last;
	for (int day = first; day != last; day = (day + 1) % DAY_COUNT)
		*day_mask |= 1 << day;
	return NULL;
}

/* "H:MM" or "HH:MM" gives the minute of the day; anything else -1. */
static int
parse_time(const char **input)
{
	const char *const digits = "0123456789";
	size_t hour_length;
	long hour;
	long minute;

	if (take(input, '\0'))
		return -1;
	hour_length = strspn(*input, digits);
	if (hour_length < 1 || hour_length > 2 || (*input)[hour_length] != ':' ||
		strspn(*input + hour_length + 1, digits) != 2)
		return -1;

	hour = strtol(*input, NULL, 10);
	minute = strtol(*input + hour_length + 1, NULL, 10);
	*input += hour_length + 3;
	if (minute >= MINS_PER_HOUR ||
		hour * MINS_PER_HOUR + minute > MINUTES_PER_DAY)
		return -1;
	return (int) (hour * MINS_PER_HOUR + minute);
}

/* Add a range of hours, on each of the days, to minutes. */
static const char *
parse_hours(const char **input, int day_mask, Bitmapset **minutes)
{
	int start = parse_time(input);
	int end = take(input, '-') ? parse_time(input) : -1;

	if (start < 0 || end < 0)
		return "Hours are written as in 01:00-05:00, between 00:00 and 24:00.";
	if (start == end)
		return "A window cannot end when it starts; a whole day is 00:00-24:00.";
	if (end < start)
		end += MINUTES_PER_DAY;

	for (int day = 0; day < DAY_COUNT; day++)
	{
		if ((day_mask & (1 << day)) == 0)
			continue;
		for (int minute = start; minute < end; minute++)
			*minutes = bms_add_member(
				*minutes, (day * MINUTES_PER_DAY + minute) % MINUTES_PER_WEEK);
	}
	return NULL;
}

const char *
qb_window_parse(const char *input, Bitmapset **minutes)
{
	int day_mask = EVERY_DAY;
	bool hours_due = false;

	*minutes = NULL;
	while (!take(&input, '\0'))
	{
		bool is_hours = isdigit((unsigned char) *input);
		const char *fault;

		if (!is_hours && !hours_due)
			day_mask = 0;
		fault = is_hours ? parse_hours(&input, day_mask, minutes)
						 : parse_days(&input, &day_mask);
		if (fault != NULL)
			return fault;
		hours_due = !is_hours;

		if (!take(&input, ',') && take(&input, ';'))
		{
			if (hours_due)
				break;
			day_mask = EVERY_DAY;
		}
	}
	if (hours_due)
		return "Days must be followed by hours, as in Sun 00:00-24:00.";
	return NULL;
}

/* In log_timezone, which no session can change. */
static int
minute_of_week(TimestampTz when)
{
	pg_time_t seconds = timestamptz_to_time_t(when);
	const struct pg_tm *local = pg_localtime(&seconds, log_timezone);

	return local->tm_wday * MINUTES_PER_DAY + local->tm_hour * MINS_PER_HOUR +
		   local->tm_min;
}

TimestampTz
qb_window_end(const Bitmapset *minutes, TimestampTz when)
{
	if (bms_num_members(minutes) == MINUTES_PER_WEEK)
		return DT_NOEND;
	while (bms_is_member(minute_of_week(when), minutes))
		when += USECS_PER_MINUTE - when % USECS_PER_MINUTE;
	return when;
}
