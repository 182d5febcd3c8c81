/*
 * statement.c
 *	  Operations on statements, patterns and exemplars in local memory.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "utils/builtins.h"
#include "utils/guc.h"

#include "base/compat.h"
#include "workload/shape.h"
#include "workload/statement.h"

/* The server's built-in work_mem.  A session cannot make a replay use more. */
#define MAX_WORK_MEM_KB 4096

/* At least what the type and lengths of a parameter or setting take up. */
#define ITEM_OVERHEAD 12

static const char *const allowed_settings[] = {
	"search_path",
	"DateStyle",
	"IntervalStyle",
	"TimeZone",
	"standard_conforming_strings",
	"constraint_exclusion",
	"cpu_index_tuple_cost",
	"cpu_operator_cost",
	"cpu_tuple_cost",
	"cursor_tuple_fraction",
	"effective_cache_size",
	"from_collapse_limit",
	"geqo",
	"geqo_threshold",
	"jit",
	"jit_above_cost",
	"jit_inline_above_cost",
	"jit_optimize_above_cost",
	"join_collapse_limit",
	"max_parallel_workers_per_gather",
	"min_parallel_index_scan_size",
	"min_parallel_table_scan_size",
	"parallel_leader_participation",
	"parallel_setup_cost",
	"parallel_tuple_cost",
	"random_page_cost",
	"recursive_worktable_factor",
	"seq_page_cost",
};

List *
qb_statement_tables(const QbStatement *statement)
{
	List *tables = NIL;

	foreach_ptr(QbPattern, pattern, statement->patterns)
		tables = list_append_unique_oid(tables, pattern->relid);
	foreach_ptr(QbWrite, write, statement->writes)
		tables = list_append_unique_oid(tables, write->relid);
	return tables;
}

bool
qb_statement_only_failed(const QbStatement *statement)
{
	return statement->last_failed != 0 && statement->calls == 0;
}

QbExemplar *
qb_statement_failed_exemplar(const QbStatement *statement)
{
	QbExemplar *last =
		statement->exemplars != NIL ? llast(statement->exemplars) : NULL;

	return last != NULL && last->failed ? last : NULL;
}

int
qb_statement_most_time_first(const ListCell *a, const ListCell *b)
{
	double first = ((const QbStatement *) lfirst(a))->total_ms;
	double second = ((const QbStatement *) lfirst(b))->total_ms;

	return (first < second) - (first > second);
}

bool
qb_statement_touches(const QbStatement *statement, Oid relid)
{
	foreach_ptr(QbPattern, pattern, statement->patterns)
	{
		if (pattern->relid == relid)
			return true;
	}
	foreach_ptr(QbWrite, write, statement->writes)
	{
		if (write->relid == relid)
			return true;
	}
	return false;
}

bool
qb_pattern_matches(const QbPattern *a, const QbPattern *b)
{
	if (a->relid != b->relid || a->filter_count != b->filter_count)
		return false;

	for (int i = 0; i < a->filter_count; i++)
	{
		if (a->filters[i].attnum != b->filters[i].attnum ||
			a->filters[i].kind != b->filters[i].kind ||
			a->filters[i].wrapped != b->filters[i].wrapped)
			return false;
	}
	return true;
}

void
qb_pattern_add(QbPattern *to, const QbPattern *from, double weight)
{
	to->calls += weight * from->calls;
	to->total_ms += weight * from->total_ms;
	to->rows_scanned += weight * from->rows_scanned;
	to->rows_kept += weight * from->rows_kept;
	to->rows_joined += weight * from->rows_joined;
	to->rows_sorted += weight * from->rows_sorted;
	to->rows_returned += weight * from->rows_returned;
	to->pages_read += weight * from->pages_read;
}

void
qb_pattern_add_filter(QbPattern *pattern, QbFilter filter)
{
	QbFilter *place = pattern->filters;
	QbFilter *end = place + pattern->filter_count;

	while (place < end && place->attnum < filter.attnum)
		place++;

	if (place < end && place->attnum == filter.attnum)
	{
		if (filter.wrapped != place->wrapped ? place->wrapped
											 : filter.kind < place->kind)
			*place = filter;
	}
	else if (pattern->filter_count < QB_MAX_FILTERS)
	{
		memmove(place + 1, place, (end - place) * sizeof(QbFilter));
		*place = filter;
		pattern->filter_count++;
	}
}

uint64
qb_exemplar_constants(const QbExemplar *exemplar)
{
	uint64 hash = qb_shape_of_constants(exemplar->text, 0, 0);

	foreach_ptr(QbParam, param, exemplar->params)
	{
		if (param->value == NULL)
			hash = qb_shape_mix(hash, 0);
		else
			hash = hash_bytes_extended((const unsigned char *) param->value,
									   (int) strlen(param->value), hash + 1);
	}
	return hash;
}

void
qb_exemplar_tokens(const QbExemplar *exemplar, QbTokenizer *tokens)
{
	qb_token_begin(tokens, exemplar->text, 0, 0);
	foreach_ptr(QbSetting, setting, exemplar->settings)
	{
		bool conforming;

		if (strcmp(setting->name, "standard_conforming_strings") == 0 &&
			parse_bool(setting->value, &conforming))
			tokens->backslash_escapes = !conforming;
	}
}

bool
qb_exemplar_fits(const QbExemplar *exemplar)
{
	size_t bytes = strlen(exemplar->text);

	foreach_ptr(QbParam, param, exemplar->params)
		bytes += ITEM_OVERHEAD + (param->value ? strlen(param->value) : 0);
	foreach_ptr(QbSetting, setting, exemplar->settings)
		bytes +=
			ITEM_OVERHEAD + strlen(setting->name) + strlen(setting->value);

	return bytes <= QB_MAX_EXEMPLAR_BYTES;
}

bool
qb_exemplar_allows_setting(const char *name, const char *value)
{
	int kilobytes;

	if (strcmp(name, "work_mem") == 0)
		return parse_int(value, &kilobytes, GUC_UNIT_KB, NULL) &&
			   kilobytes <= MAX_WORK_MEM_KB;

	/* The planner's switches differ from version to version. */
	if (strncmp(name, "enable_", strlen("enable_")) == 0)
		return strchr(name, '.') == NULL &&
			   GetConfigOption(name, true, false) != NULL;

	for (size_t i = 0; i < lengthof(allowed_settings); i++)
	{
		if (strcmp(name, allowed_settings[i]) == 0)
			return true;
	}
	return false;
}
