/*
 * page_html.c
 *	  A report as one HTML page, with no script and no outside request.
 */
#include "postgres.h"

#include <math.h>

#include "mb/pg_wchar.h"

#include "api/page.h"
#include "base/compat.h"
#include "registry/registry.h"

/* A chart's own coordinates; the browser stretches it to fit. */
#define CHART_WIDTH 1000
#define CHART_HEIGHT 100
#define CHART_MARGIN 10

/* So that noise in a steady statement does not fill the chart. */
#define MIN_CHART_RANGE 4.0

static const char head[] =
	"<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n"
	"<meta http-equiv=\"Content-Security-Policy\" "
	"content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
	"<meta name=\"viewport\" content=\"width=device-width,initial-scale=1\">\n"
	"<style>\n"
	":root{color-scheme:light dark;--page:#f5f6f8;--card:#fff;--ink:#1b2430;"
	"--soft:#5a6675;--rule:#dde1e7;--line:#2563c9;--good:#13794a;"
	"--warn:#a8500b}\n"
	"@media(prefers-color-scheme:dark){:root{--page:#12161c;--card:#1b212a;"
	"--ink:#e4e8ee;--soft:#9aa6b5;--rule:#303946;--line:#6ea8ff;"
	"--good:#52c98d;--warn:#f0a55e}}\n"
	"body{max-width:60rem;margin:0 auto;padding:1rem;background:var(--page);"
	"color:var(--ink);font:15px/1.45 system-ui,sans-serif;"
	"overflow-wrap:anywhere}\n"
	"h1{font-size:1.5rem;margin:.5rem 0 0}"
	"h2{font-size:1.15rem;margin:1.8rem 0 .5rem}"
	"h3{font-size:1rem;margin:0}p{margin:.4rem 0}\n"
	"small,h4,.axis,.times{color:var(--soft);font-size:.8rem}"
	"h4{margin:.5rem 0 0}\n"
	".grid{display:grid;gap:0 .7rem;"
	"grid-template-columns:repeat(auto-fit,minmax(9.5rem,1fr))}\n"
	".plans{grid-template-columns:repeat(auto-fit,minmax(17rem,1fr))}\n"
	"article,.figure{background:var(--card);border:1px solid var(--rule);"
	"border-radius:8px;padding:.7rem .9rem;margin-top:.7rem}\n"
	".figure b{display:block;font-size:1.7rem}\n"
	".tag{border:1px solid;border-radius:1em;padding:0 .6em;"
	"margin-right:.3em;font-size:.8rem;color:var(--soft)}\n"
	"[data-tag=active],[data-tag$=faster]{color:var(--good)}"
	"[data-tag=banned],[data-tag$=slower]{color:var(--warn)}\n"
	"pre{margin:.4rem 0;padding:.45rem .6rem;border-radius:5px;"
	"background:var(--page);font-size:.8rem;white-space:pre-wrap}\n"
	"summary{margin-top:.7rem;cursor:pointer;color:var(--line)}\n"
	".chart{display:grid;grid-template-columns:4.2rem minmax(0,1fr);"
	"gap:0 .4rem}\n"
	".axis,.times{display:flex;justify-content:space-between}"
	".axis{flex-direction:column;text-align:right}"
	".times{grid-column:2;gap:0 1em;flex-wrap:wrap}\n"
	"svg{width:100%;height:5rem;border:solid var(--rule);"
	"border-width:0 0 1px 1px}\n"
	"path{fill:none;stroke:var(--line);stroke-width:2;"
	"vector-effect:non-scaling-stroke}\n"
	"path.change{stroke:var(--warn);stroke-dasharray:4 3}"
	"path[data-tag=active]{stroke:var(--good)}\n"
	"</style>\n";

/* The result is ASCII, so it is right whatever the client's encoding. */
static void
append_escaped(StringInfo out, const char *string)
{
	bool is_known = GetDatabaseEncoding() != PG_SQL_ASCII;
	const unsigned char *next;

	if (is_known && GetDatabaseEncoding() != PG_UTF8)
		string = pg_server_to_any(string, (int) strlen(string), PG_UTF8);

	for (next = (const unsigned char *) string; *next != '\0'; next++)
	{
		int length = is_known && *next >= 0x80 ? pg_utf_mblen(next) : 1;

		if (length > 1 && strnlen((const char *) next, length) == length)
		{
			appendStringInfo(out, "&#%u;", utf8_to_unicode(next));
			next += length - 1;
		}
		else if (*next == '&' || *next == '<' || *next == '>' ||
				 *next == '"' || *next == '\'')
			appendStringInfo(out, "&#%d;", *next);
		else
			appendStringInfoCharMacro(
				out, *next < ' ' && *next != '\n' ? ' ' : *next);
	}
}

static void
append_element(StringInfo out, const char *element, const char *content)
{
	appendStringInfo(out, "<%s>", element);
	append_escaped(out, content);
	appendStringInfo(out, "</%s>", element);
}

static void
html_begin(StringInfo out, const char *title, const char *subtitle,
		   const QbFigure *figures, int figure_count)
{
	appendStringInfoString(out, head);
	append_element(out, "title", title);
	appendStringInfoString(out, "</head>\n<body>");
	append_element(out, "h1", title);
	append_element(out, "small", subtitle);

	appendStringInfoString(out, "\n<div class=\"grid\">");
	for (int i = 0; i < figure_count; i++)
	{
		appendStringInfoString(out, "<div class=\"figure\">");
		append_escaped(out, figures[i].label);
		append_element(out, "b", figures[i].value);
		append_element(out, "small", figures[i].remark);
		appendStringInfoString(out, "</div>");
	}
	appendStringInfoString(out, "</div>\n");
}

static void
html_section(StringInfo out, const char *heading)
{
	append_element(out, "h2", heading);
}

static void
html_paragraph(StringInfo out, const char *prose)
{
	append_element(out, "p", prose);
}

static void
html_begin_item(StringInfo out, const char *tag, const char *title)
{
	appendStringInfoString(out,
						   "<article><h3><span class=\"tag\" data-tag=\"");
	append_escaped(out, tag);
	appendStringInfoString(out, "\">");
	append_escaped(out, tag);
	appendStringInfoString(out, "</span> ");
	append_escaped(out, title);
	appendStringInfoString(out, "</h3>");
}

static void
html_end_item(StringInfo out)
{
	appendStringInfoString(out, "</article>\n");
}

static void
html_code(StringInfo out, const char *label, const char *code)
{
	if (label != NULL)
		append_element(out, "h4", label);
	append_element(out, "pre", code);
}

static void
html_plans(StringInfo out, const char *before, const char *after)
{
	appendStringInfoString(out, "<div class=\"grid plans\"><div>");
	html_code(out, "Plan before", before);
	appendStringInfoString(out, "</div><div>");
	html_code(out, "Plan after", after);
	appendStringInfoString(out, "</div></div>");
}

/* What a chart spans.  Latency is on a logarithmic scale. */
typedef struct Axes
{
	TimestampTz from;
	TimestampTz to;
	double low_ms;
	double high_ms;
} Axes;

static Axes
fit_axes(List *periods, List *changes)
{
	const QbPeriod *first = linitial(periods);
	const QbPeriod *last = llast(periods);
	Axes axes = {first->from, last->to, first->ms, first->ms};
	double slack;

	foreach_ptr(QbPeriod, period, periods)
	{
		axes.low_ms = Min(axes.low_ms, period->ms);
		axes.high_ms = Max(axes.high_ms, period->ms);
	}
	foreach_ptr(QbEvent, change, changes)
		axes.to = Max(axes.to, change->at);

	slack = sqrt(Max(MIN_CHART_RANGE * axes.low_ms / axes.high_ms, 1));
	axes.low_ms /= slack;
	axes.high_ms *= slack;
	return axes;
}

static int
chart_x(const Axes *axes, TimestampTz moment)
{
	double share = (double) (moment - axes->from) /
				   (double) Max(axes->to - axes->from, 1);

	return (int) rint(share * (CHART_WIDTH - CHART_MARGIN));
}

static int
chart_y(const Axes *axes, double ms)
{
	double share = log(axes->high_ms / ms) / log(axes->high_ms / axes->low_ms);

	return CHART_MARGIN +
		   (int) rint(share * (CHART_HEIGHT - 2 * CHART_MARGIN));
}

static void
html_chart(StringInfo out, List *periods, List *changes)
{
	Axes axes = fit_axes(periods, changes);
	const QbPeriod *first = linitial(periods);

	appendStringInfo(
		out,
		"<div class=\"chart\"><div class=\"axis\"><span>%s</span><span>%s"
		"</span></div><svg role=\"img\" aria-label=\"Time per call\" "
		"viewBox=\"0 0 %d %d\" preserveAspectRatio=\"none\"><path d=\"M0 %d",
		qb_page_duration(axes.high_ms), qb_page_duration(axes.low_ms),
		CHART_WIDTH, CHART_HEIGHT, chart_y(&axes, first->ms));
	foreach_ptr(QbPeriod, period, periods)
		appendStringInfo(out, "V%dH%d", chart_y(&axes, period->ms),
						 Max(chart_x(&axes, period->to), CHART_MARGIN));
	appendStringInfoString(out, "\"/>");

	foreach_ptr(QbEvent, change, changes)
	{
		const char *state = qb_optimization_state_name(change->state);

		if (change->at >= axes.from)
			appendStringInfo(out,
							 "<path class=\"change\" data-tag=\"%s\" "
							 "d=\"M%d 0V%d\"><title>%s %d: %s</title></path>",
							 state, chart_x(&axes, change->at), CHART_HEIGHT,
							 qb_optimization_kind_name(change->kind),
							 change->id, state);
	}
	appendStringInfo(out,
					 "</svg><div class=\"times\"><span>%s</span><span>%s"
					 "</span></div></div>",
					 qb_page_moment(axes.from), qb_page_moment(axes.to));
}

static void
html_begin_fold(StringInfo out, const char *summary)
{
	appendStringInfoString(out, "<details>");
	append_element(out, "summary", summary);
}

static void
html_end_fold(StringInfo out)
{
	appendStringInfoString(out, "</details>\n");
}

static void
html_end(StringInfo out)
{
	appendStringInfoString(out, "</body></html>");
}

const QbPageFormat qb_page_html = {.begin = html_begin,
								   .section = html_section,
								   .paragraph = html_paragraph,
								   .begin_item = html_begin_item,
								   .code = html_code,
								   .query = html_code,
								   .plans = html_plans,
								   .chart = html_chart,
								   .end_item = html_end_item,
								   .begin_fold = html_begin_fold,
								   .end_fold = html_end_fold,
								   .end = html_end};
