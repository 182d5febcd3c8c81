/*
 * verdict.c
 *	  Whether a captured pattern deserves the advisor's attention.
 */
#include "postgres.h"

#include <math.h>

#include "advise/verdict.h"
#include "base/settings.h"
#include "base/table.h"

/* Less work than this in a call costs no more than the call itself. */
#define MIN_WASTED_ROWS 300.0
#define MIN_WASTED_PAGES 100.0

/* What "far more" means. */
#define WASTE_FACTOR 4.0

typedef enum Waste
{
	WASTE_NONE,
	WASTE_TABLE,
	WASTE_ROWS,
	WASTE_SORT,
	WASTE_PAGES
} Waste;

static double
per_call(const QbPattern *pattern, double total)
{
	return pattern->calls > 0 ? total / pattern->calls : 0;
}

double
qb_verdict_scan_ratio(const QbPattern *pattern)
{
	return per_call(pattern, pattern->rows_scanned) /
		   Max(pattern->table_rows, 1);
}

static Waste
find_waste(const QbPattern *pattern)
{
	double needed = Min(pattern->rows_kept, pattern->rows_joined);

	if (qb_verdict_scan_ratio(pattern) > qb_min_scan_ratio)
		return WASTE_TABLE;
	if (per_call(pattern, pattern->rows_scanned) >= MIN_WASTED_ROWS &&
		pattern->rows_scanned > WASTE_FACTOR * needed)
		return WASTE_ROWS;
	if (per_call(pattern, pattern->rows_sorted) >= MIN_WASTED_ROWS &&
		pattern->rows_sorted > WASTE_FACTOR * pattern->rows_returned)
		return WASTE_SORT;

	/* A page holds dozens of rows, and only a few of them were wanted. */
	if (per_call(pattern, pattern->pages_read) >= MIN_WASTED_PAGES &&
		pattern->pages_read * WASTE_FACTOR > needed)
		return WASTE_PAGES;
	return WASTE_NONE;
}

static char *
describe_waste(const QbPattern *pattern, Waste waste)
{
	double scanned = per_call(pattern, pattern->rows_scanned);
	double needed =
		per_call(pattern, Min(pattern->rows_kept, pattern->rows_joined));

	switch (waste)
	{
		case WASTE_TABLE:
			return psprintf("reads %.0f%% of the table to keep %.0f rows",
							100 * qb_verdict_scan_ratio(pattern), needed);
		case WASTE_ROWS:
			return psprintf("reads %.0f rows to keep %.0f", scanned, needed);
		case WASTE_SORT:
			return psprintf("sorts %.0f rows to return %.0f",
							per_call(pattern, pattern->rows_sorted),
							per_call(pattern, pattern->rows_returned));
		case WASTE_PAGES:
			return psprintf("reads %.0f pages to keep %.0f rows",
							per_call(pattern, pattern->pages_read), needed);
		case WASTE_NONE:
			break;
	}
	return psprintf("already efficient: reads %.0f of %.0f rows to keep %.0f",
					scanned, pattern->table_rows, needed);
}

static bool
conclude(bool actionable, char **reason, char *text)
{
	*reason = text;
	return actionable;
}

bool
qb_verdict_is_actionable(const QbStatement *statement,
						 const QbPattern *pattern, char **reason)
{
	Waste waste = find_waste(pattern);
	bool is_large = pattern->table_rows >= qb_min_rows;
	bool is_hot = rint(statement->calls) >= qb_min_calls;
	const char *refusal;

	if (reason == NULL)
		return waste != WASTE_NONE && is_large && is_hot &&
			   statement->exemplars != NIL &&
			   qb_table_refusal(pattern->relid) == NULL;

	if ((refusal = qb_table_refusal(pattern->relid)) != NULL)
		return conclude(false, reason, psprintf("left alone: %s", refusal));
	if (!is_large)
		return conclude(
			false, reason,
			psprintf("too small: %.0f rows, fewer than min_rows (%d)",
					 pattern->table_rows, qb_min_rows));
	if (pattern->calls <= 0)
		return conclude(
			false, reason,
			"already efficient: too quick to have its rows counted");
	if (waste == WASTE_NONE)
		return conclude(false, reason, describe_waste(pattern, waste));
	if (!is_hot)
		return conclude(
			false, reason,
			psprintf(
				"not hot yet: %s, but has run %.0f of min_calls (%d) times",
				describe_waste(pattern, waste), statement->calls,
				qb_min_calls));
	if (statement->exemplars == NIL)
		return conclude(false, reason,
						psprintf("cannot be advised: %s",
								 statement->no_exemplar_reason
									 ? statement->no_exemplar_reason
									 : "no runnable instance is recorded"));
	return conclude(
		true, reason,
		psprintf("optimizable: %s", describe_waste(pattern, waste)));
}
