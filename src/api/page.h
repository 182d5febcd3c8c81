/*
 * page.h
 *	  The parts of a report, which each format sets out in its own way.
 *
 * Every string given to a format is plain text, and may be a user's.
 */
#ifndef QB_API_PAGE_H
#define QB_API_PAGE_H

#include "datatype/timestamp.h"
#include "lib/stringinfo.h"
#include "nodes/pg_list.h"

typedef struct QbFigure
{
	const char *label;
	const char *value;
	const char *remark;
} QbFigure;

/* The mean time of a statement's calls between two moments. */
typedef struct QbPeriod
{
	TimestampTz from;
	TimestampTz to;
	double ms;
} QbPeriod;

typedef struct QbPageFormat
{
	void (*begin)(StringInfo out, const char *title, const char *subtitle,
				  const QbFigure *figures, int figure_count);
	void (*section)(StringInfo out, const char *heading);
	void (*paragraph)(StringInfo out, const char *prose);
	void (*begin_item)(StringInfo out, const char *tag, const char *title);

	/* A label may be NULL.  Code keeps its lines, so that it can be copied. */
	void (*code)(StringInfo out, const char *label, const char *code);
	void (*query)(StringInfo out, const char *label, const char *query);
	void (*plans)(StringInfo out, const char *before, const char *after);

	/* The rest may be NULL.  changes holds QbEvent. */
	void (*chart)(StringInfo out, List *periods, List *changes);
	void (*end_item)(StringInfo out);
	void (*begin_fold)(StringInfo out, const char *summary);
	void (*end_fold)(StringInfo out);
	void (*end)(StringInfo out);
} QbPageFormat;

extern const QbPageFormat qb_page_text;
extern const QbPageFormat qb_page_html;

/* As in "0.031 ms" and "2.5 h"; and as in "2026-01-31 12:00:00". */
extern char *qb_page_duration(double ms);
extern char *qb_page_moment(TimestampTz moment);

#endif /* QB_API_PAGE_H */
