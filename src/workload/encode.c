/*
 * encode.c
 *	  Statements as bytes, for shared memory and the workload file.
 *
 * Numbers are in network byte order, and a list is a count and its items.
 */
#include "postgres.h"

#include "libpq/pqformat.h"

#include "base/compat.h"
#include "base/statefile.h"
#include "workload/encode.h"

static int
get_count(StringInfo buffer)
{
	return (int) pq_getmsgint(buffer, 2);
}

void
qb_encode_exemplar(StringInfo buffer, const QbExemplar *exemplar)
{
	qb_statefile_put_string(buffer, exemplar->text);
	pq_sendint16(buffer, list_length(exemplar->params));
	foreach_ptr(QbParam, param, exemplar->params)
	{
		pq_sendint32(buffer, param->type);
		qb_statefile_put_string(buffer, param->value);
	}
	pq_sendint16(buffer, list_length(exemplar->settings));
	foreach_ptr(QbSetting, setting, exemplar->settings)
	{
		qb_statefile_put_string(buffer, setting->name);
		qb_statefile_put_string(buffer, setting->value);
	}
	pq_sendbyte(buffer, exemplar->generic_plan);
	pq_sendint32(buffer, exemplar->cursor_options);
	pq_sendint64(buffer, exemplar->row_limit);
	pq_sendfloat8(buffer, exemplar->elapsed_ms);
}

QbExemplar *
qb_decode_exemplar(StringInfo buffer)
{
	QbExemplar *exemplar = palloc0(sizeof(QbExemplar));

	exemplar->text = qb_statefile_get_string(buffer);
	for (int left = get_count(buffer); left > 0; left--)
	{
		QbParam *param = palloc(sizeof(QbParam));

		param->type = pq_getmsgint(buffer, 4);
		param->value = qb_statefile_get_string(buffer);
		exemplar->params = lappend(exemplar->params, param);
	}
	for (int left = get_count(buffer); left > 0; left--)
	{
		QbSetting *setting = palloc(sizeof(QbSetting));

		setting->name = qb_statefile_get_string(buffer);
		setting->value = qb_statefile_get_string(buffer);
		exemplar->settings = lappend(exemplar->settings, setting);
	}
	exemplar->generic_plan = pq_getmsgbyte(buffer);
	exemplar->cursor_options = (int) pq_getmsgint(buffer, 4);
	exemplar->row_limit = pq_getmsgint64(buffer);
	exemplar->elapsed_ms = pq_getmsgfloat8(buffer);
	return exemplar;
}

static void
encode_pattern(StringInfo buffer, const QbPattern *pattern)
{
	pq_sendint32(buffer, pattern->relid);
	pq_sendint16(buffer, pattern->filter_count);
	for (int i = 0; i < pattern->filter_count; i++)
	{
		pq_sendint16(buffer, pattern->filters[i].attnum);
		pq_sendbyte(buffer, pattern->filters[i].kind);
		pq_sendbyte(buffer, pattern->filters[i].wrapped);
	}
	pq_sendfloat8(buffer, pattern->calls);
	pq_sendfloat8(buffer, pattern->total_ms);
	pq_sendfloat8(buffer, pattern->rows_scanned);
	pq_sendfloat8(buffer, pattern->rows_kept);
	pq_sendfloat8(buffer, pattern->rows_joined);
	pq_sendfloat8(buffer, pattern->rows_sorted);
	pq_sendfloat8(buffer, pattern->rows_returned);
	pq_sendfloat8(buffer, pattern->pages_read);
	pq_sendfloat8(buffer, pattern->table_rows);
}

static QbPattern *
decode_pattern(StringInfo buffer)
{
	QbPattern *pattern = palloc0(sizeof(QbPattern));

	pattern->relid = pq_getmsgint(buffer, 4);
	for (int left = get_count(buffer); left > 0; left--)
	{
		QbFilter filter;

		filter.attnum = (AttrNumber) pq_getmsgint(buffer, 2);
		filter.kind = pq_getmsgbyte(buffer);
		filter.wrapped = pq_getmsgbyte(buffer);
		qb_pattern_add_filter(pattern, filter);
	}
	pattern->calls = pq_getmsgfloat8(buffer);
	pattern->total_ms = pq_getmsgfloat8(buffer);
	pattern->rows_scanned = pq_getmsgfloat8(buffer);
	pattern->rows_kept = pq_getmsgfloat8(buffer);
	pattern->rows_joined = pq_getmsgfloat8(buffer);
	pattern->rows_sorted = pq_getmsgfloat8(buffer);
	pattern->rows_returned = pq_getmsgfloat8(buffer);
	pattern->pages_read = pq_getmsgfloat8(buffer);
	pattern->table_rows = pq_getmsgfloat8(buffer);
	return pattern;
}

void
qb_encode_writes(StringInfo buffer, const List *writes)
{
	pq_sendint16(buffer, list_length(writes));
	foreach_ptr(QbWrite, write, writes)
	{
		int attnum = -1;

		pq_sendint32(buffer, write->relid);
		pq_sendfloat8(buffer, write->rows_inserted);
		pq_sendfloat8(buffer, write->rows_updated);
		pq_sendfloat8(buffer, write->rows_deleted);
		pq_sendint16(buffer, bms_num_members(write->updated_columns));
		while ((attnum = bms_next_member(write->updated_columns, attnum)) >= 0)
			pq_sendint16(buffer, attnum);
	}
}

List *
qb_decode_writes(StringInfo buffer)
{
	List *writes = NIL;

	for (int left = get_count(buffer); left > 0; left--)
	{
		QbWrite *write = palloc0(sizeof(QbWrite));

		write->relid = pq_getmsgint(buffer, 4);
		write->rows_inserted = pq_getmsgfloat8(buffer);
		write->rows_updated = pq_getmsgfloat8(buffer);
		write->rows_deleted = pq_getmsgfloat8(buffer);
		for (int columns = get_count(buffer); columns > 0; columns--)
			write->updated_columns = bms_add_member(
				write->updated_columns, (int) pq_getmsgint(buffer, 2));
		writes = lappend(writes, write);
	}
	return writes;
}

void
qb_encode_statement(StringInfo buffer, const QbStatement *statement)
{
	pq_sendint32(buffer, statement->key.database);
	pq_sendint32(buffer, statement->key.role);
	pq_sendint64(buffer, statement->key.shape);
	pq_sendint64(buffer, statement->key.context);
	pq_sendint64(buffer, statement->queryid);
	qb_statefile_put_string(buffer, statement->query);
	pq_sendfloat8(buffer, statement->calls);
	pq_sendfloat8(buffer, statement->total_ms);
	pq_sendfloat8(buffer, statement->cancelled_calls);
	pq_sendfloat8(buffer, statement->lifetime_calls);
	pq_sendfloat8(buffer, statement->lifetime_ms);
	pq_sendfloat8(buffer, statement->recent_ms);
	pq_sendfloat8(buffer, statement->recent_buffers);
	pq_sendint64(buffer, statement->first_seen);
	pq_sendint64(buffer, statement->last_seen);
	pq_sendbyte(buffer, statement->remote);
	pq_sendint64(buffer, statement->origin);
	pq_sendint64(buffer, statement->origin_seen);

	pq_sendint16(buffer, list_length(statement->exemplars));
	foreach_ptr(QbExemplar, exemplar, statement->exemplars)
		qb_encode_exemplar(buffer, exemplar);
	qb_statefile_put_string(buffer, statement->no_exemplar_reason);
	pq_sendint16(buffer, list_length(statement->patterns));
	foreach_ptr(QbPattern, pattern, statement->patterns)
		encode_pattern(buffer, pattern);
	qb_encode_writes(buffer, statement->writes);
}

QbStatement *
qb_decode_statement(StringInfo buffer)
{
	QbStatement *statement = palloc0(sizeof(QbStatement));

	statement->key.database = pq_getmsgint(buffer, 4);
	statement->key.role = pq_getmsgint(buffer, 4);
	statement->key.shape = pq_getmsgint64(buffer);
	statement->key.context = pq_getmsgint64(buffer);
	statement->queryid = pq_getmsgint64(buffer);
	statement->query = qb_statefile_get_string(buffer);
	statement->calls = pq_getmsgfloat8(buffer);
	statement->total_ms = pq_getmsgfloat8(buffer);
	statement->cancelled_calls = pq_getmsgfloat8(buffer);
	statement->lifetime_calls = pq_getmsgfloat8(buffer);
	statement->lifetime_ms = pq_getmsgfloat8(buffer);
	statement->recent_ms = pq_getmsgfloat8(buffer);
	statement->recent_buffers = pq_getmsgfloat8(buffer);
	statement->first_seen = pq_getmsgint64(buffer);
	statement->last_seen = pq_getmsgint64(buffer);
	statement->remote = pq_getmsgbyte(buffer);
	statement->origin = pq_getmsgint64(buffer);
	statement->origin_seen = pq_getmsgint64(buffer);

	for (int left = get_count(buffer); left > 0; left--)
		statement->exemplars =
			lappend(statement->exemplars, qb_decode_exemplar(buffer));
	statement->no_exemplar_reason = qb_statefile_get_string(buffer);
	for (int left = get_count(buffer); left > 0; left--)
		statement->patterns =
			lappend(statement->patterns, decode_pattern(buffer));
	statement->writes = qb_decode_writes(buffer);
	return statement;
}
