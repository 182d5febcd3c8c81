/*
 * export.c
 *	  Writing a database's workload as a JSON document.
 */
#include "postgres.h"

#include <unistd.h>

#include "access/htup_details.h"
#include "access/xlog.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "postmaster/postmaster.h"
#include "utils/builtins.h"
#include "utils/json.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "base/compat.h"
#include "base/settings.h"
#include "workload/store.h"
#include "workload/transfer.h"

const char *const qb_export_filter_kinds[] = {
	[QB_FILTER_POINT] = "point",
	[QB_FILTER_RANGE] = "range",
	[QB_FILTER_JOIN] = "join",
	[QB_FILTER_CONTAINMENT] = "containment",
	[QB_FILTER_TEXT_SEARCH] = "text search",
	[QB_FILTER_OTHER] = "other"};

uint64
qb_export_origin(void)
{
	char host[256] = "";
	char *identity;

	/* A standby has its primary's system identifier. */
	(void) gethostname(host, sizeof(host) - 1);
	identity =
		psprintf("%s:%d:%s:%u", host, PostPortNumber, DataDir, MyDatabaseId);
	return hash_bytes_extended((const unsigned char *) identity,
							   (int) strlen(identity), GetSystemIdentifier()) |
		   1;
}

/* Start a member of an object, or with a NULL key an element of an array. */
static void
put_key(StringInfo json, const char *key)
{
	if (json->len > 0 && strchr("[{", json->data[json->len - 1]) == NULL)
		appendStringInfoChar(json, ',');
	if (key != NULL)
		appendStringInfo(json, "\"%s\":", key);
}

static void
put_raw(StringInfo json, const char *key, const char *raw)
{
	put_key(json, key);
	appendStringInfoString(json, raw);
}

static void
put_string(StringInfo json, const char *key, const char *string)
{
	put_key(json, key);
	if (string != NULL)
		escape_json(json, string);
	else
		appendStringInfoString(json, "null");
}

static void
put_bool(StringInfo json, const char *key, bool value)
{
	put_raw(json, key, value ? "true" : "false");
}

static void
put_number(StringInfo json, const char *key, double number)
{
	put_key(json, key);
	appendStringInfo(json, "%.12g", Max(number, 0));
}

static void
put_hash(StringInfo json, const char *key, uint64 hash)
{
	put_key(json, key);
	appendStringInfo(json, "\"%016llx\"", (unsigned long long) hash);
}

static void
put_time(StringInfo json, const char *key, TimestampTz time)
{
	put_key(json, key);
	appendStringInfo(json, INT64_FORMAT, time + QB_EXPORT_EPOCH_USECS);
}

/* Returns false, writing nothing, if the object is gone. */
static bool
begin_named_object(StringInfo json, const char *key, Oid schema_oid,
				   const char *name)
{
	char *schema = get_namespace_name(schema_oid);

	if (schema == NULL || name == NULL)
		return false;
	put_raw(json, NULL, "{");
	put_raw(json, key, "[");
	put_string(json, NULL, schema);
	put_string(json, NULL, name);
	appendStringInfoChar(json, ']');
	return true;
}

static bool
begin_table_object(StringInfo json, Oid relid)
{
	return begin_named_object(json, "table", get_rel_namespace(relid),
							  get_rel_name(relid));
}

static bool
put_param(StringInfo json, const QbParam *param)
{
	HeapTuple tuple = SearchSysCache1(TYPEOID, ObjectIdGetDatum(param->type));
	Form_pg_type type;
	bool begun;

	if (!HeapTupleIsValid(tuple))
		return false;
	type = (Form_pg_type) GETSTRUCT(tuple);
	begun = begin_named_object(json, "type", type->typnamespace,
							   NameStr(type->typname));
	ReleaseSysCache(tuple);
	if (!begun)
		return false;

	put_string(json, "value", param->value);
	appendStringInfoChar(json, '}');
	return true;
}

static void
put_exemplar(StringInfo json, const QbExemplar *exemplar)
{
	int start = json->len;

	put_raw(json, NULL, "{");
	put_string(json, "text", exemplar->text);
	put_raw(json, "params", "[");
	foreach_ptr(QbParam, param, exemplar->params)
	{
		if (!put_param(json, param))
		{
			json->len = start;
			json->data[start] = '\0';
			return;
		}
	}
	appendStringInfoChar(json, ']');

	/* The names are from a list of plain words, and need no escaping. */
	put_raw(json, "settings", "{");
	foreach_ptr(QbSetting, setting, exemplar->settings)
		put_string(json, setting->name, setting->value);
	appendStringInfoChar(json, '}');

	put_bool(json, "generic_plan", exemplar->generic_plan);
	put_bool(json, "parallel",
			 exemplar->cursor_options & CURSOR_OPT_PARALLEL_OK);
	put_bool(json, "cursor", exemplar->cursor_options & CURSOR_OPT_FAST_PLAN);
	if (exemplar->cursor_options & CURSOR_OPT_NO_SCROLL)
		put_bool(json, "no_scroll", true);
	put_number(json, "row_limit", (double) exemplar->row_limit);
	put_number(json, "elapsed_ms", exemplar->elapsed_ms);
	appendStringInfoChar(json, '}');
}

/* NULL if the column was dropped. */
static char *
column_name(Oid relid, int attnum)
{
	char *name = get_attname(relid, (AttrNumber) attnum, true);

	return name != NULL && get_attnum(relid, name) == attnum ? name : NULL;
}

static bool
put_pattern(StringInfo json, const QbPattern *pattern)
{
	if (!begin_table_object(json, pattern->relid))
		return false;

	put_raw(json, "filters", "[");
	for (int i = 0; i < pattern->filter_count; i++)
	{
		const QbFilter *filter = &pattern->filters[i];
		char *column = column_name(pattern->relid, filter->attnum);

		if (column == NULL)
			continue;
		put_raw(json, NULL, "{");
		put_string(json, "column", column);
		put_string(json, "kind", qb_export_filter_kinds[filter->kind]);
		put_bool(json, "wrapped", filter->wrapped);
		appendStringInfoChar(json, '}');
	}
	appendStringInfoChar(json, ']');

	put_number(json, "calls", pattern->calls);
	put_number(json, "total_ms", pattern->total_ms);
	put_number(json, "rows_scanned", pattern->rows_scanned);
	put_number(json, "rows_kept", pattern->rows_kept);
	put_number(json, "rows_joined", pattern->rows_joined);
	put_number(json, "rows_sorted", pattern->rows_sorted);
	put_number(json, "rows_returned", pattern->rows_returned);
	put_number(json, "pages_read", pattern->pages_read);
	put_number(json, "table_rows", pattern->table_rows);
	appendStringInfoChar(json, '}');
	return true;
}

static bool
put_write(StringInfo json, const QbWrite *write)
{
	int attnum = -1;

	if (!begin_table_object(json, write->relid))
		return false;

	put_number(json, "rows_inserted", write->rows_inserted);
	put_number(json, "rows_updated", write->rows_updated);
	put_number(json, "rows_deleted", write->rows_deleted);
	put_raw(json, "updated_columns", "[");
	while ((attnum = bms_next_member(write->updated_columns, attnum)) >= 0)
	{
		char *column = column_name(write->relid, attnum);

		if (column != NULL)
			put_string(json, NULL, column);
	}
	appendStringInfoString(json, "]}");
	return true;
}

static void
put_totals(StringInfo json, const QbStatement *statement)
{
	put_number(json, "calls", statement->calls);
	put_number(json, "total_ms", statement->total_ms);
	put_number(json, "cancelled_calls", statement->cancelled_calls);
	put_number(json, "lifetime_calls", statement->lifetime_calls);
	put_number(json, "lifetime_ms", statement->lifetime_ms);
	put_number(json, "recent_ms", statement->recent_ms);
	put_number(json, "recent_buffers", statement->recent_buffers);
	put_time(json, "first_seen", statement->first_seen);
	put_time(json, "last_seen",
			 statement->origin != 0 ? statement->origin_seen
									: statement->last_seen);
}

/* Take its exemplars away, unless they may go into the document. */
static void
withhold_constants(QbStatement *statement, const QbExportRights *rights)
{
	if (statement->exemplars == NIL)
		return;

	if (!rights->sees_private &&
		(!qb_save_constants || statement->keep_private))
		statement->no_exemplar_reason =
			"its constants stay in the memory of the server that ran it";
	else if (!rights->may_see_constants(statement))
		statement->no_exemplar_reason = QB_EXPORT_NO_RIGHT;
	else
		return;
	statement->exemplars = NIL;
}

static void
put_exemplars(StringInfo json, const QbStatement *statement, bool failed)
{
	put_raw(json, "exemplars", "[");
	foreach_ptr(QbExemplar, exemplar, statement->exemplars)
	{
		if (exemplar->failed == failed)
			put_exemplar(json, exemplar);
	}
	appendStringInfoChar(json, ']');
}

static void
put_failure(StringInfo json, const QbStatement *statement)
{
	put_raw(json, "failure", "{");
	put_time(json, "at", statement->last_failed);
	put_string(json, "sqlstate", unpack_sql_state(statement->last_sqlstate));
	put_exemplars(json, statement, true);
	appendStringInfoChar(json, '}');
}

/* Returns false if it is of no use, with none of its tables left. */
static bool
put_statement(StringInfo json, const QbStatement *statement, uint64 own_origin)
{
	char *role = GetUserNameFromId(statement->key.role, true);
	bool has_table = false;

	put_raw(json, NULL, "{");
	put_hash(json, "origin",
			 statement->origin != 0 ? statement->origin : own_origin);
	put_string(json, "role", role);
	put_hash(json, "shape", statement->key.shape);
	put_hash(json, "context", statement->key.context ^ statement->origin);
	put_string(json, "query", statement->query);
	put_totals(json, statement);

	put_exemplars(json, statement, false);
	if (statement->last_failed != 0)
		put_failure(json, statement);
	put_string(json, "no_exemplar_reason", statement->no_exemplar_reason);

	put_raw(json, "patterns", "[");
	foreach_ptr(QbPattern, pattern, statement->patterns)
		has_table |= put_pattern(json, pattern);
	appendStringInfoChar(json, ']');

	put_raw(json, "writes", "[");
	foreach_ptr(QbWrite, write, statement->writes)
		has_table |= put_write(json, write);
	appendStringInfoString(json, "]}");

	return role != NULL && has_table;
}

Jsonb *
qb_export_workload(const QbExportRights *rights)
{
	uint64 origin = qb_export_origin();
	List *statements = qb_store_read(MyDatabaseId);
	StringInfoData json;
	StringInfoData failed;
	StringInfoData one;

	initStringInfo(&json);
	initStringInfo(&failed);
	initStringInfo(&one);
	put_raw(&json, NULL, "{");
	put_string(&json, "format", QB_EXPORT_FORMAT);
	put_number(&json, "version", QB_EXPORT_VERSION);
	put_hash(&json, "origin", origin);
	put_time(&json, "exported_at", GetCurrentTimestamp());
	put_raw(&json, "statements", "[");
	foreach_ptr(QbStatement, statement, statements)
	{
		CHECK_FOR_INTERRUPTS();

		/* A standby starts out with a copy of its primary's workload file. */
		if ((RecoveryInProgress() && !statement->remote) ||
			!rights->may_see_role(statement->key.role))
			continue;

		withhold_constants(statement, rights);
		resetStringInfo(&one);
		if (put_statement(&one, statement, origin))
			put_raw(qb_statement_only_failed(statement) ? &failed : &json,
					NULL, one.data);
	}
	appendStringInfoChar(&json, ']');

	/* Version 0.1 would refuse a document with these among the others. */
	if (failed.len > 0)
		put_raw(&json, "failed_statements", psprintf("[%s]", failed.data));
	appendStringInfoChar(&json, '}');

	return DatumGetJsonbP(
		DirectFunctionCall1(jsonb_in, CStringGetDatum(json.data)));
}
