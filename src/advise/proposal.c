/*
 * proposal.c
 *	  A candidate as SQL, and as the registry knows it.
 */
#include "postgres.h"

#include "commands/defrem.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/ruleutils.h"

#include "advise/candidate.h"
#include "advise/proposal.h"
#include "advise/sample.h"
#include "base/compat.h"

/* After this many failures, no other index on the same key is tried. */
#define MAX_STRIKES 2

/* A concurrent build reads the table twice. */
#define BUILD_MS_PER_PAGE 0.005

static char *
deparse(const QbTable *table, Node *expression)
{
	return deparse_expression(
		expression,
		deparse_context_for(get_rel_name(table->relid), table->relid), false,
		false);
}

static const char *
key_sql(QbKey *key)
{
	if (key->sql == NULL)
		key->sql = MemoryContextStrdup(
			GetMemoryChunkContext(key),
			psprintf(key->attnum > 0 ? "%s" : "(%s)",
					 deparse(key->table, key->expression)));
	return key->sql;
}

static void
append_column(StringInfo sql, const QbColumn *column, Oid am)
{
	appendStringInfoString(sql, key_sql(column->key));
	if (column->collation != exprCollation(column->key->expression))
		appendStringInfo(sql, " COLLATE %s",
						 generate_collation_name(column->collation));
	if (OidIsValid(am) &&
		column->opclass != GetDefaultOpClass(column->key->type, am))
		appendStringInfo(sql, " %s", generate_opclass_name(column->opclass));
	if (column->descending)
		appendStringInfoString(sql, " DESC");
	if (column->nulls_first != column->descending)
		appendStringInfoString(sql, column->nulls_first ? " NULLS FIRST"
														: " NULLS LAST");
}

static char *
definition_of(const QbCandidate *candidate)
{
	Oid am = candidate->method->am;
	List *conditions =
		list_concat_copy(candidate->predicate, candidate->guards);
	const char *separator = "(";
	StringInfoData sql;

	initStringInfo(&sql);
	if (OidIsValid(am))
		appendStringInfo(&sql, "USING %s ", get_am_name(am));
	foreach_ptr(QbColumn, column, candidate->columns)
	{
		appendStringInfoString(&sql, separator);
		append_column(&sql, column, am);
		separator = ", ";
	}
	separator = ") INCLUDE (";
	foreach_ptr(QbKey, key, candidate->included)
	{
		appendStringInfo(&sql, "%s%s", separator, key_sql(key));
		separator = ", ";
	}
	appendStringInfoChar(&sql, ')');

	if (candidate->method->options != NULL)
		appendStringInfo(&sql, " WITH (%s)",
						 candidate->method->options(candidate));
	if (conditions != NIL)
		appendStringInfo(&sql, " WHERE %s",
						 deparse(candidate->table,
								 (Node *) make_ands_explicit(conditions)));
	return sql.data;
}

static QbKind
kind_of(const QbCandidate *candidate)
{
	if (candidate->method != &qb_method_btree)
		return candidate->method->kind;
	foreach_ptr(QbColumn, column, candidate->columns)
	{
		if (column->key->attnum == 0)
			return QB_KIND_EXPRESSION;
	}
	if (candidate->predicate != NIL)
		return QB_KIND_PARTIAL;
	return candidate->is_covering ? QB_KIND_COVERING : QB_KIND_BTREE;
}

QbOptimization *
qb_proposal_create(const QbCandidate *candidate)
{
	const QbTable *table = candidate->table;
	QbOptimization *proposal = qb_optimization_create(
		table->relid, kind_of(candidate), definition_of(candidate), 0);

	if (candidate->guards != NIL)
		proposal->overflow_definition = definition_of(candidate->overflow);
	proposal->estimated_bytes = (int64) candidate->bytes;
	proposal->estimated_build_ms = table->pages * BUILD_MS_PER_PAGE +
								   table->rows * candidate->row_share *
									   candidate->entries_per_row *
									   candidate->method->build_ms_per_entry;
	proposal->write_ms = candidate->write_ms;
	return proposal;
}

static bool
has_leading_key(const char *definition, QbKey *key)
{
	const char *columns = strchr(definition, '(');
	size_t length = strlen(key_sql(key));

	return columns != NULL && strncmp(columns + 1, key->sql, length) == 0 &&
		   strchr(" ,)", columns[length + 1]) != NULL;
}

/*
 * Was the record for the same statements?  One that names none may have been.
 */
static bool
has_same_purpose(const QbOptimization *record, const QbCandidate *candidate)
{
	foreach_ptr(QbQuery, query, candidate->origins)
	{
		if (record->serves.count > 0 &&
			!qb_shapes_contain(&record->serves, query->statement->key.shape))
			return false;
	}
	return true;
}

/*
 * Someone who bans an index does not want its near twin instead, and neither
 * should we go through every variant of one that measurement rejected.
 */
bool
qb_proposal_is_barred(const QbCandidate *candidate)
{
	int strikes = 0;

	foreach_ptr(QbOptimization, record, candidate->table->records)
	{
		if ((record->state != QB_STATE_BANNED &&
			 record->state != QB_STATE_REVERTED) ||
			record->kind > QB_KIND_ORDERING ||
			(record->kind == QB_KIND_ORDERING) != QB_IS_ORDERING(candidate) ||
			!has_leading_key(record->definition, QB_LEADING(candidate)->key))
			continue;

		if (QB_IS_ORDERING(candidate) ||
			strcmp(record->definition, definition_of(candidate)) == 0)
			return true;
		if (has_same_purpose(record, candidate))
			strikes += record->by_person ? MAX_STRIKES : 1;
	}
	return strikes >= MAX_STRIKES;
}
