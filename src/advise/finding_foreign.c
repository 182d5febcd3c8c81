/*
 * finding_foreign.c
 *	  Rows that are fetched from another server only to be dropped here.
 *
 * A replay never touches a foreign table, so this goes by the counts that were
 * taken when the statement ran.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "utils/lsyscache.h"

#include "advise/finding_kind.h"
#include "base/table.h"

/* Fetching a row costs far more than scanning one, so fewer matter. */
#define MIN_FETCHED_ROWS 1000

/* Is it a foreign table, or made only of them? */
static bool
is_remote(Oid relid)
{
	char kind = get_rel_relkind(relid);
	List *parts;

	if (kind != RELKIND_PARTITIONED_TABLE)
		return kind == RELKIND_FOREIGN_TABLE;
	parts = find_inheritance_children(relid, NoLock);
	foreach_oid(part, parts)
		if (!is_remote(part))
			return false;
	return parts != NIL;
}

static char *
list_columns(const QbPattern *pattern, bool of_joins)
{
	StringInfo columns = makeStringInfo();

	for (int i = 0; i < pattern->filter_count; i++)
		if ((pattern->filters[i].kind == QB_FILTER_JOIN) == of_joins)
			qb_finding_list_add(
				columns, qb_finding_column_name(pattern->relid,
												pattern->filters[i].attnum));
	return columns->len > 0 ? psprintf(" on %s", columns->data) : "";
}

static QbFinding *
describe(const QbStatement *statement, const QbPattern *pattern)
{
	QbFinding *finding = qb_finding_on_statement(statement, pattern->relid);
	bool by_filter = pattern->rows_kept <= QB_FEW_KEPT * pattern->rows_scanned;

	finding->evidence = psprintf(
		"Each call fetches %.0f rows from another server, and a %s%s done here keeps %.0f.",
		pattern->rows_scanned / pattern->calls, by_filter ? "filter" : "join",
		list_columns(pattern, !by_filter),
		(by_filter ? pattern->rows_kept : pattern->rows_joined) /
			pattern->calls);
	finding->advice =
		by_filter
			? "postgres_fdw sends a condition only if its functions and operators are immutable,\n"
			  "and built in or named in the server's \"extensions\" option. Compare the bare\n"
			  "column with a constant or a parameter; write now() as (SELECT now())."
			: "postgres_fdw sends a join only if both tables are on one server, under one user\n"
			  "mapping; partitions also need enable_partitionwise_join. Otherwise copy the\n"
			  "smaller table there, pass its keys as = ANY (ARRAY(...)), or set the server's\n"
			  "option use_remote_estimate, so that rows can be fetched by key.";
	return finding;
}

List *
qb_find_not_pushed_down(List *statements)
{
	List *findings = NIL;
	List *local = NIL; /* partitioned tables that are known not to be remote */

	foreach_ptr(QbStatement, statement, statements)
		foreach_ptr(QbPattern, pattern, statement->patterns)
		{
			if (pattern->calls <= 0 ||
				pattern->rows_scanned < MIN_FETCHED_ROWS * pattern->calls ||
				pattern->rows_joined > QB_FEW_KEPT * pattern->rows_scanned ||
				list_member_oid(local, pattern->relid))
				continue;
			if (is_remote(pattern->relid))
				findings = lappend(findings, describe(statement, pattern));
			else if (get_rel_relkind(pattern->relid) ==
					 RELKIND_PARTITIONED_TABLE)
				local = lappend_oid(local, pattern->relid);
		}
	return findings;
}
