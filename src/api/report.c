/*
 * report.c
 *	  The SQL function report(): what was done, what was not, and why.
 *
 * This file decides what is said.  page.h's formats decide how it looks.
 */
#include "postgres.h"

#include "commands/dbcommands.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "api/findings.h"
#include "api/page.h"
#include "api/readable.h"
#include "base/compat.h"
#include "base/settings.h"
#include "base/table.h"
#include "registry/mark.h"

/* A section shows this many items, and folds the rest away or counts them. */
#define UNFOLDED_ITEMS 12
#define MAX_QUERY_BYTES 1000
#define MAX_QUERIES_PER_CHANGE 3

/* A statement whose time has changed by less than this is "steady". */
#define NOTABLE_FACTOR 1.5
#define MIN_PERIOD_MS 0.001

typedef struct Report
{
	const QbPageFormat *format;
	StringInfo out;
	QbReadable *readable;
	QbMultimap
		*changes_by_shape; /* QbEvent: what began or ceased to serve it */
} Report;

typedef void (*ItemWriter)(const Report *report, const void *item);

PG_FUNCTION_INFO_V1(qb_report);

/* For each shape, the events in which its optimizations came or went. */
static QbMultimap *
group_changes(const QbRegistry *registry)
{
	QbMultimap *by_id = qb_multimap_create();
	QbMultimap *by_shape = qb_multimap_create();

	foreach_ptr(QbEvent, event, registry->events)
	{
		bool was_active =
			list_length(qb_multimap_get(by_id, event->id)) % 2 == 1;

		if (was_active != (event->state == QB_STATE_ACTIVE))
			qb_multimap_add(by_id, event->id, event);
	}
	foreach_ptr(QbOptimization, optimization, registry->optimizations)
	{
		foreach_ptr(QbEvent, event, qb_multimap_get(by_id, optimization->id))
		{
			for (int i = 0; i < optimization->serves.count; i++)
				qb_multimap_add(by_shape, optimization->serves.items[i],
								event);
		}
	}
	return by_shape;
}

static List *
changes_for(const Report *report, const QbStatement *statement)
{
	List *changes = NIL;

	foreach_ptr(
		QbEvent, event,
		qb_multimap_get(report->changes_by_shape, statement->key.shape))
	{
		if (qb_statement_touches(statement, event->relid))
			changes = lappend(changes, event);
	}
	return changes;
}

static char *
size_words(int64 bytes)
{
	return TextDatumGetCString(
		DirectFunctionCall1(pg_size_pretty, Int64GetDatum(bytes)));
}

static char *
factor_words(double before_ms, double after_ms)
{
	double factor = Max(before_ms, after_ms) / Min(before_ms, after_ms);

	return psprintf("%.*fx %s", factor < 10 ? 1 : 0, factor,
					after_ms < before_ms ? "faster" : "slower");
}

static const char *
table_words(Oid relid)
{
	const char *name = qb_table_name(relid);

	return name != NULL ? name : "a dropped table";
}

/* Reasons are stored as phrases. */
static void
write_sentence(const Report *report, const char *phrase)
{
	char *sentence;

	if (phrase == NULL || phrase[0] == '\0')
		return;
	sentence =
		psprintf("%s%s", phrase, phrase[strlen(phrase) - 1] == '.' ? "" : ".");
	sentence[0] = (char) pg_ascii_toupper(sentence[0]);
	report->format->paragraph(report->out, sentence);
}

static void
write_query(const Report *report, const char *label, const char *query)
{
	int length = (int) strlen(query);

	if (length > MAX_QUERY_BYTES)
		query = psprintf("%.*s ...",
						 pg_mbcliplen(query, length, MAX_QUERY_BYTES), query);
	report->format->query(report->out, label, query);
}

static void
write_queries(const Report *report, const char *label, const QbShapes *shapes)
{
	int count = 0;

	for (int i = 0; i < shapes->count; i++)
	{
		const char *query =
			qb_readable_query(report->readable, shapes->items[i]);

		if (query != NULL && ++count <= MAX_QUERIES_PER_CHANGE)
			write_query(report, count == 1 ? label : NULL, query);
	}
	if (count > MAX_QUERIES_PER_CHANGE)
		write_sentence(
			report, psprintf("and %d more", count - MAX_QUERIES_PER_CHANGE));
}

/* With no words for when it is empty, an empty section is left out. */
static void
write_section(const Report *report, const char *heading, List *items,
			  ItemWriter write_item, const char *if_empty)
{
	const QbPageFormat *format = report->format;
	int excess = list_length(items) - UNFOLDED_ITEMS;

	if (items == NIL && if_empty == NULL)
		return;
	format->section(report->out, heading);
	if (items == NIL)
		format->paragraph(report->out, if_empty);

	for (int i = 0; i < list_length(items); i++)
	{
		CHECK_FOR_INTERRUPTS();
		if (i == UNFOLDED_ITEMS && format->begin_fold == NULL)
		{
			format->begin_item(report->out, psprintf("%d more", excess),
							   "See report('html').");
			return;
		}
		if (i == UNFOLDED_ITEMS)
			format->begin_fold(report->out, psprintf("%d more", excess));
		write_item(report, list_nth(items, i));
		if (format->end_item != NULL)
			format->end_item(report->out);
	}
	if (excess > 0)
		format->end_fold(report->out);
}

/* The statement's readings, and its counters now, as periods (QbPeriod). */
static List *
periods_of(const Report *report, const QbStatement *statement)
{
	const QbTrack *track =
		qb_registry_track(report->readable->registry, &statement->key);
	QbReading latest = {statement->last_seen, statement->lifetime_calls,
						statement->lifetime_ms};
	QbReading previous = {statement->first_seen, 0, 0};
	List *periods = NIL;

	foreach_ptr(QbReading, reading,
				lappend(list_copy(track->readings), &latest))
	{
		QbPeriod *period;

		/* Older readings are of counters that have since been reset. */
		if (reading->at < statement->first_seen ||
			reading->calls <= previous.calls)
			continue;

		period = palloc(sizeof(QbPeriod));
		period->from = previous.at;
		period->to = Max(reading->at, previous.at);
		period->ms = Max((reading->total_ms - previous.total_ms) /
							 (reading->calls - previous.calls),
						 MIN_PERIOD_MS);
		periods = lappend(periods, period);
		previous = *reading;
		previous.at = period->to;
	}
	return periods;
}

static void
write_statement(const Report *report, const void *item)
{
	const QbStatement *statement = item;
	List *periods = periods_of(report, statement);
	const char *trend = "steady";
	const char *title =
		psprintf("%.0f call%s, %s in all", statement->lifetime_calls,
				 statement->lifetime_calls == 1 ? "" : "s",
				 qb_page_duration(statement->lifetime_ms));

	if (periods != NIL)
	{
		double first_ms = ((QbPeriod *) linitial(periods))->ms;
		double last_ms = ((QbPeriod *) llast(periods))->ms;

		title = psprintf("%s a call; %s", qb_page_duration(last_ms), title);
		if (Max(first_ms, last_ms) >= NOTABLE_FACTOR * Min(first_ms, last_ms))
		{
			trend = factor_words(first_ms, last_ms);
			title = psprintf("%s, now %s", qb_page_duration(first_ms), title);
		}
	}

	report->format->begin_item(report->out, trend, title);
	write_query(report, NULL, statement->query);
	if (list_length(periods) > 1 && report->format->chart != NULL)
		report->format->chart(report->out, periods,
							  changes_for(report, statement));
}

static void
write_measures(const Report *report, const QbOptimization *optimization)
{
	int64 bytes = qb_mark_list_bytes(optimization->marks);
	StringInfoData words;

	initStringInfo(&words);
	if (optimization->state == QB_STATE_RECOMMENDED &&
		optimization->estimated_speedup > 0)
		appendStringInfo(&words, "Estimated: %s, %s. ",
						 factor_words(optimization->estimated_speedup, 1),
						 size_words(optimization->estimated_bytes));
	else if (optimization->before_ms > 0 && optimization->after_ms > 0)
		appendStringInfo(
			&words, "%s in its trial. ",
			factor_words(optimization->before_ms, optimization->after_ms));
	if (optimization->saved_ms > 0)
		appendStringInfo(&words, "Has saved %s. ",
						 qb_page_duration(optimization->saved_ms));
	if (bytes > 0)
		appendStringInfo(&words, "Takes %s. ", size_words(bytes));
	appendStringInfo(&words, "In this state since %s",
					 qb_page_moment(optimization->state_since));
	write_sentence(report, words.data);
}

static void
write_optimization(const Report *report, const void *item)
{
	const QbOptimization *optimization = item;
	const char *ddl = qb_optimization_ddl(optimization);

	report->format->begin_item(
		report->out, qb_optimization_state_name(optimization->state),
		psprintf("%s on %s, id %d",
				 qb_optimization_kind_name(optimization->kind),
				 table_words(optimization->relid), optimization->id));
	write_sentence(report, optimization->reason);
	write_measures(report, optimization);
	if (ddl != NULL)
		report->format->code(report->out, "By hand", ddl);
	write_queries(report, "Serves", &optimization->serves);
	write_queries(report, "Hidden from", &optimization->shields);
	if (optimization->plan_before != NULL &&
		optimization->plan_after != NULL &&
		qb_readable_shows_plans(report->readable, optimization))
		report->format->plans(report->out, optimization->plan_before,
							  optimization->plan_after);
}

static void
write_note(const Report *report, const void *item)
{
	const QbNote *note = item;

	report->format->begin_item(report->out, "declined",
							   OidIsValid(note->relid)
								   ? table_words(note->relid)
								   : "the whole statement");
	write_sentence(report, note->text);
	write_query(report, NULL,
				qb_readable_query(report->readable, note->shape));
}

static void
write_finding(const Report *report, const void *item)
{
	const QbFinding *finding = item;
	const char *title = qb_table_name(finding->relid);

	if (title == NULL)
		title = "no one table";
	if (finding->ms_at_stake > 0)
		title = psprintf("%s, %s at stake", title,
						 qb_page_duration(finding->ms_at_stake));
	report->format->begin_item(report->out, finding->kind, title);
	write_sentence(report, finding->evidence);
	if (finding->statement != NULL)
		write_query(report, NULL, finding->statement->query);
	report->format->code(report->out, "Suggestion",
						 qb_finding_suggestion(finding));
}

static List *
notes_on_known_statements(const QbReadable *readable)
{
	List *notes = NIL;

	foreach_ptr(QbNote, note, readable->registry->notes)
	{
		if (qb_readable_query(readable, note->shape) != NULL)
			notes = lappend(notes, note);
	}
	return notes;
}

static List *
in_states(const QbRegistry *registry, QbState first, QbState last)
{
	List *optimizations = NIL;

	foreach_ptr(QbOptimization, optimization, registry->optimizations)
	{
		if (optimization->state >= first && optimization->state <= last)
			optimizations = lappend(optimizations, optimization);
	}
	return optimizations;
}

static void
write_summary(const Report *report, List *active)
{
	const QbRegistry *registry = report->readable->registry;
	int pending =
		list_length(in_states(registry, QB_STATE_RECOMMENDED, QB_STATE_TRIAL));
	double saved_ms = 0;
	double read_ms = 0;
	double write_ms = 0;
	int64 bytes = 0;

	foreach_ptr(QbOptimization, optimization, registry->optimizations)
	{
		saved_ms += optimization->saved_ms;
		bytes += qb_mark_list_bytes(optimization->marks);
	}
	foreach_ptr(QbOptimization, optimization, active)
	{
		read_ms += optimization->wasted_ms;
		write_ms += optimization->write_ms;
	}

	{
		const QbFigure figures[] = {
			{"Time saved", qb_page_duration(saved_ms), "in all calls so far"},
			{"Space used", size_words(bytes), "by the added indexes"},
			{"Cost to writes",
			 read_ms > 0 ? psprintf("%.1f%%", 100 * write_ms / read_ms)
						 : (active == NIL ? "0%" : "unknown"),
			 "of the time saved, estimated"},
			{"Changes in use", psprintf("%d", list_length(active)),
			 psprintf("%d more recommended", pending)}};

		report->format->begin(
			report->out,
			psprintf("query_booster report for %s",
					 get_database_name(MyDatabaseId)),
			psprintf("%s %s; mode %s%s", qb_page_moment(GetCurrentTimestamp()),
					 pg_get_timezone_name(session_timezone),
					 GetConfigOption("query_booster.mode", false, false),
					 qb_paused ? "; paused" : ""),
			figures, lengthof(figures));
	}
}

static int
compare_most_time_first(const ListCell *a, const ListCell *b)
{
	double lead = ((QbStatement *) lfirst(a))->lifetime_ms -
				  ((QbStatement *) lfirst(b))->lifetime_ms;

	return (lead < 0) - (lead > 0);
}

static int
compare_most_saved_first(const ListCell *a, const ListCell *b)
{
	const QbOptimization *first = lfirst(a);
	const QbOptimization *second = lfirst(b);
	double lead = (first->saved_ms + first->wasted_ms) -
				  (second->saved_ms + second->wasted_ms);

	return (lead < 0) - (lead > 0);
}

static const QbPageFormat *
find_format(const char *name)
{
	char word[8] = "";
	char excess;

	if (sscanf(name, " %7s %c", word, &excess) == 1)
	{
		if (pg_strcasecmp(word, "text") == 0)
			return &qb_page_text;
		if (pg_strcasecmp(word, "html") == 0)
			return &qb_page_html;
	}
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("unknown report format \"%s\"", name),
			errhint("The formats are \"text\" and \"html\"."));
}

Datum
qb_report(PG_FUNCTION_ARGS)
{
	QbReadable *readable = qb_readable_load(true);
	QbRegistry *registry = readable->registry;
	Report report = {find_format(text_to_cstring(PG_GETARG_TEXT_PP(0))),
					 makeStringInfo(), readable, group_changes(registry)};
	List *active;

	list_sort(readable->statements, compare_most_time_first);
	list_sort(registry->optimizations, compare_most_saved_first);
	active = in_states(registry, QB_STATE_ACTIVE, QB_STATE_ACTIVE);

	write_summary(&report, active);
	write_section(&report, "Statements", readable->statements, write_statement,
				  "No slow statement has been seen yet.");
	if (report.format->chart != NULL && readable->statements != NIL)
		report.format->paragraph(
			report.out,
			"Charts show time per call, on a logarithmic scale. A dashed line is green where a change came into use, and orange where one was undone.");
	write_section(&report, "Changes in use", active, write_optimization,
				  "Nothing has been changed.");
	write_section(&report, "Recommended",
				  in_states(registry, QB_STATE_RECOMMENDED, QB_STATE_TRIAL),
				  write_optimization, NULL);
	write_section(&report, "Undone or handed over",
				  in_states(registry, QB_STATE_EXPIRED, QB_STATE_KEPT),
				  write_optimization, NULL);
	write_section(&report, "Declined", notes_on_known_statements(readable),
				  write_note, NULL);
	write_section(&report, "Findings", qb_findings_readable(readable),
				  write_finding, NULL);
	if (report.format->end != NULL)
		report.format->end(report.out);

	PG_RETURN_TEXT_P(
		cstring_to_text_with_len(report.out->data, report.out->len));
}
