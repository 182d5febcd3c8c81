/*
 * finding.c
 *	  The table of the kinds of finding, and what they have in common.
 */
#include "postgres.h"

#include <math.h>

#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "advise/finding_kind.h"
#include "base/settings.h"
#include "replay/sandbox.h"

/* A kind has one of the three callbacks. */
typedef struct Kind
{
	const char *name;
	List *(*from_counts)(List *statements);
	List *(*from_usage)(List *statements, bool (*used_elsewhere)(Oid index));
	QbFinding *(*from_trace)(const QbTrace *trace, List *others);
} Kind;

static const Kind kinds[] = {
	{"partition_key", .from_counts = qb_find_partition_keys},
	{"shard_key", .from_counts = qb_find_shard_keys},
	{"not_pushed_down", .from_counts = qb_find_not_pushed_down},
	{"unused_data", .from_usage = qb_find_unused_data},
	{"missed_pruning", .from_trace = qb_find_missed_pruning},
	{"late_filter", .from_trace = qb_find_late_filter},
	{"missing_extension", .from_trace = qb_find_missing_extension},
	{"or_across_tables", .from_trace = qb_find_or_across_tables},
	{"big_join", .from_trace = qb_find_big_join},
	{"rollup", .from_trace = qb_find_rollup},
	{"early_aggregate", .from_trace = qb_find_early_aggregate},
	{"wide_read", .from_trace = qb_find_wide_read},
	{"spill", .from_trace = qb_find_spill}};

typedef struct Search
{
	List *statements;
	const QbTrace *trace;
	bool (*used_elsewhere)(Oid index);
	const Kind *kind;
	List *findings;
} Search;

static void
keep(Search *search, List *found)
{
	foreach_ptr(QbFinding, finding, found)
	{
		if (finding == NULL)
			continue;
		finding->kind = search->kind->name;
		search->findings = lappend(search->findings, finding);
	}
}

static void
search_step(void *arg)
{
	Search *search = arg;
	const Kind *kind = search->kind;

	if (search->trace != NULL && kind->from_trace != NULL)
		keep(search,
			 list_make1(kind->from_trace(search->trace, search->statements)));
	if (search->used_elsewhere != NULL && kind->from_usage != NULL)
		keep(search,
			 kind->from_usage(search->statements, search->used_elsewhere));
}

/* A kind that fails costs only its own findings. */
static List *
attempt_each_kind(Search *search)
{
	for (int i = 0; i < lengthof(kinds); i++)
	{
		QbAttempt attempt = {.roll_back = true};

		search->kind = &kinds[i];
		if (!qb_sandbox_attempt(&attempt, search_step, search))
			elog(LOG, "query_booster's search for %s failed with SQLSTATE %s",
				 kinds[i].name, unpack_sql_state(attempt.sqlstate));
	}
	return search->findings;
}

List *
qb_findings_from_counts(List *statements)
{
	Search search = {0};

	foreach_ptr(QbStatement, statement, statements)
		if (qb_finding_is_hot(statement))
			search.statements = lappend(search.statements, statement);

	for (int i = 0; i < lengthof(kinds); i++)
	{
		search.kind = &kinds[i];
		if (kinds[i].from_counts != NULL)
			keep(&search, kinds[i].from_counts(search.statements));
	}
	return search.findings;
}

List *
qb_findings_from_replay(const QbStatement *statement, List *statements)
{
	Search search = {.statements = statements};

	if (statement->exemplars == NIL)
		return NIL;
	search.trace = qb_trace_run(
		qb_replay_prepare(statement, linitial(statement->exemplars)));
	return search.trace != NULL ? attempt_each_kind(&search) : NIL;
}

List *
qb_findings_from_usage(List *statements, bool (*used_elsewhere)(Oid index))
{
	Search search = {.statements = statements,
					 .used_elsewhere = used_elsewhere};

	return attempt_each_kind(&search);
}

char *
qb_finding_suggestion(const QbFinding *finding)
{
	StringInfoData text;

	initStringInfo(&text);
	appendStringInfoString(&text, "-- ");

	/* A line break in a name must not end the comment. */
	for (const char *c = finding->advice; *c != '\0'; c++)
	{
		if (*c == '\n' || *c == '\r')
			appendStringInfoString(&text, "\n-- ");
		else
			appendStringInfoChar(&text, *c);
	}
	if (finding->sql != NULL)
		appendStringInfo(&text, "\n%s", finding->sql);
	else if (finding->sql_has_constants)
		appendStringInfoString(
			&text,
			"\n-- The SQL holds constants, so it is given only to members of pg_read_all_stats"
			"\n-- who may read its tables; and to no one if they may be a password or key,"
			"\n-- or while query_booster.save_constants is off.");
	return text.data;
}

bool
qb_finding_is_hot(const QbStatement *statement)
{
	return rint(statement->calls) >= qb_min_calls;
}

double
qb_finding_statement_ms(const QbStatement *statement)
{
	return Min(statement->total_ms, statement->calls * statement->recent_ms);
}

QbFinding *
qb_finding_on_statement(const QbStatement *statement, Oid relid)
{
	QbFinding *finding = palloc0(sizeof(QbFinding));

	finding->statement = statement;
	finding->relid = relid;
	finding->keep_private = statement->keep_private;
	finding->ms_at_stake = qb_finding_statement_ms(statement);
	return finding;
}

QbFinding *
qb_finding_on_trace(const QbTrace *trace, Oid relid)
{
	const QbStatement *statement = trace->replay->statement;
	QbFinding *finding = qb_finding_on_statement(statement, relid);

	/* It may have been tuned since it last ran. */
	finding->ms_at_stake =
		Min(finding->ms_at_stake, statement->calls * trace->ms);
	return finding;
}

const char *
qb_finding_column_name(Oid relid, AttrNumber attnum)
{
	const char *name = get_attname(relid, attnum, true);

	return name != NULL ? quote_identifier(name) : "a dropped column";
}

void
qb_finding_list_add(StringInfo list, const char *item)
{
	appendStringInfo(list, "%s%s", list->len > 0 ? ", " : "", item);
}

char *
qb_finding_size(double bytes)
{
	return TextDatumGetCString(
		DirectFunctionCall1(pg_size_pretty, Int64GetDatum((int64) bytes)));
}
