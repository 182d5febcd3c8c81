/*
 * entry.c
 *	  Moving a statement into and out of its entry in a locked bucket.
 */
#include "postgres.h"

#include <math.h>

#include "base/compat.h"
#include "base/settings.h"
#include "workload/encode.h"
#include "workload/entry.h"

/* Long enough for a weekly report to add up. */
#define HALF_LIFE_HOURS (7 * 24.0)

/* What each record leaves of the earlier ones' weight in recent_ms. */
#define RECENT_RETENTION (7.0 / 8.0)

/* A full set of exemplars takes a new one this often, or after this long. */
#define ROLL_RECORDS 7
#define ROLL_USECS USECS_PER_SEC

/* A failure like the last takes the place of its exemplar after this long. */
#define FAILED_ROLL_USECS (USECS_PER_SEC / 20)

static void
scale_write(QbWrite *write, double factor)
{
	write->rows_inserted *= factor;
	write->rows_updated *= factor;
	write->rows_deleted *= factor;
}

static void
decay(QbStatement *statement, int64 hours)
{
	double factor = exp2((double) -hours / HALF_LIFE_HOURS);

	statement->calls *= factor;
	statement->total_ms *= factor;
	statement->cancelled_calls *= factor;
	foreach_ptr(QbPattern, pattern, statement->patterns)
		qb_pattern_add(pattern, pattern, factor - 1);
	foreach_ptr(QbWrite, write, statement->writes)
		scale_write(write, factor);
}

/* The entry's totals, patterns and writes, decayed by *hours. */
static void
read_counts(const QbBucket *bucket, const QbEntry *entry, TimestampTz now,
			QbStatement *statement, int64 *hours)
{
	StringInfoData buffer;

	*statement = entry->totals;
	qb_bucket_read(bucket, &entry->patterns, &buffer);
	for (size_t i = 0; i < buffer.len / sizeof(QbPattern); i++)
		statement->patterns =
			lappend(statement->patterns, (QbPattern *) buffer.data + i);

	if (entry->writes.length > 0)
	{
		qb_bucket_read(bucket, &entry->writes, &buffer);
		statement->writes = qb_decode_writes(&buffer);
	}

	*hours = Max(now - entry->decayed_at, 0) / USECS_PER_HOUR;
	if (*hours > 0)
		decay(statement, *hours);
}

static void
write_counts(QbBucket *bucket, QbEntry *entry, const QbStatement *statement)
{
	StringInfoData buffer;

	entry->totals = *statement;
	entry->totals.query = entry->totals.no_exemplar_reason = NULL;
	entry->totals.exemplars = entry->totals.patterns = entry->totals.writes =
		NIL;

	initStringInfo(&buffer);
	foreach_ptr(QbPattern, pattern, statement->patterns)
		appendBinaryStringInfo(&buffer, (char *) pattern, sizeof(QbPattern));
	qb_bucket_write(bucket, entry, &entry->patterns, buffer.data, buffer.len);

	resetStringInfo(&buffer);
	if (statement->writes != NIL)
		qb_encode_writes(&buffer, statement->writes);
	qb_bucket_write(bucket, entry, &entry->writes, buffer.data, buffer.len);

	pfree(buffer.data);
	entry->changed = bucket->changed = bucket->unsaved = true;
}

static char *
read_string(const QbBucket *bucket, const QbBlob *blob)
{
	StringInfoData buffer;

	qb_bucket_read(bucket, blob, &buffer);
	return buffer.data;
}

static void
write_string(QbBucket *bucket, QbEntry *entry, QbBlob *blob,
			 const char *string)
{
	if (string != NULL)
		qb_bucket_write(bucket, entry, blob, string, (int) strlen(string));
}

static int
slower_first(const ListCell *a, const ListCell *b)
{
	double first = ((const QbExemplar *) lfirst(a))->elapsed_ms;
	double second = ((const QbExemplar *) lfirst(b))->elapsed_ms;

	return (first < second) - (first > second);
}

static QbExemplar *
read_exemplar(const QbBucket *bucket, const QbStoredExemplar *stored,
			  QbStatement *statement)
{
	StringInfoData buffer;
	QbExemplar *exemplar;

	qb_bucket_read(bucket, &stored->blob, &buffer);
	exemplar = qb_decode_exemplar(&buffer);
	pfree(buffer.data);

	exemplar->elapsed_ms = stored->elapsed_ms;
	exemplar->secret = stored->secret;
	statement->keep_private |= stored->secret;
	statement->exemplars = lappend(statement->exemplars, exemplar);
	return exemplar;
}

static void
write_exemplar(QbBucket *bucket, QbEntry *entry, QbStoredExemplar *stored,
			   const QbExemplar *exemplar)
{
	StringInfoData buffer;

	initStringInfo(&buffer);
	qb_encode_exemplar(&buffer, exemplar);
	stored->secret = exemplar->secret;
	qb_bucket_write(bucket, entry, &stored->blob, buffer.data, buffer.len);
	pfree(buffer.data);
}

QbStatement *
qb_entry_read(const QbBucket *bucket, const QbEntry *entry, TimestampTz now)
{
	QbStatement *statement = palloc(sizeof(QbStatement));
	int64 hours;

	read_counts(bucket, entry, now, statement, &hours);
	statement->query = read_string(bucket, &entry->query);
	for (int i = 0; i < entry->exemplar_count; i++)
		read_exemplar(bucket, &entry->exemplars[i], statement);
	list_sort(statement->exemplars, slower_first);
	if (entry->failed.blob.length > 0)
		read_exemplar(bucket, &entry->failed, statement)->failed = true;

	if (statement->exemplars == NIL)
		statement->no_exemplar_reason =
			entry->no_exemplar_reason.length > 0
				? read_string(bucket, &entry->no_exemplar_reason)
				: pstrdup("its constants were not kept");
	return statement;
}

/* Should a call that took this long displace an exemplar? */
static bool
rolls(const QbEntry *entry, double elapsed_ms, TimestampTz now)
{
	int slowest = qb_bucket_slowest_exemplar(entry);

	return entry->records % ROLL_RECORDS == 0 ||
		   now - entry->exemplar_taken_at >= ROLL_USECS ||
		   elapsed_ms > entry->exemplars[slowest].elapsed_ms;
}

bool
qb_entry_wants_exemplar(const QbEntry *entry, double elapsed_ms,
						TimestampTz now)
{
	/* A statement that reads no table has no constants worth comparing. */
	if (entry->patterns.length == 0)
		return entry->exemplar_count == 0;
	return entry->exemplar_count < QB_MAX_EXEMPLARS ||
		   rolls(entry, elapsed_ms, now);
}

int
qb_entry_exemplar_place(const QbEntry *entry, uint64 constants,
						double elapsed_ms, TimestampTz now)
{
	int slowest = qb_bucket_slowest_exemplar(entry);
	bool wanted = rolls(entry, elapsed_ms, now);

	/* The same constants again can only freshen the settings. */
	for (int i = 0; i < entry->exemplar_count; i++)
	{
		if (entry->exemplars[i].constants == constants)
			return wanted ? i : -1;
	}
	if (entry->exemplar_count < QB_MAX_EXEMPLARS)
		return entry->exemplar_count;
	if (!wanted)
		return -1;

	return (slowest + 1 + (int) (entry->records % (QB_MAX_EXEMPLARS - 1))) %
		   QB_MAX_EXEMPLARS;
}

static void
offer_exemplar(QbBucket *bucket, QbEntry *entry, const QbExemplar *exemplar)
{
	uint64 constants = qb_exemplar_constants(exemplar);
	TimestampTz now = entry->totals.last_seen;
	int place =
		qb_entry_exemplar_place(entry, constants, exemplar->elapsed_ms, now);
	QbStoredExemplar *stored;

	if (place < 0)
		return;

	stored = &entry->exemplars[place];
	if (place == entry->exemplar_count || stored->constants != constants)
		stored->elapsed_ms = 0;
	stored->elapsed_ms = Max(stored->elapsed_ms, exemplar->elapsed_ms);
	stored->constants = constants;
	write_exemplar(bucket, entry, stored, exemplar);
	entry->exemplar_count = Max(entry->exemplar_count, place + 1);
	entry->exemplar_taken_at = now;
}

static void
write_texts(QbBucket *bucket, QbEntry *entry, const QbStatement *statement)
{
	write_string(bucket, entry, &entry->query, statement->query);
	write_string(bucket, entry, &entry->no_exemplar_reason,
				 statement->no_exemplar_reason);
	foreach_ptr(QbExemplar, exemplar, statement->exemplars)
	{
		if (exemplar->failed)
		{
			write_exemplar(bucket, entry, &entry->failed, exemplar);
			entry->failed_taken_at = statement->last_failed;
			entry->failed_sqlstate = statement->last_sqlstate;
		}
		else
			offer_exemplar(bucket, entry, exemplar);
	}
}

bool
qb_entry_note_failure(QbBucket *bucket, QbEntry *entry,
					  const QbStatement *failure)
{
	QbStatement *totals = &entry->totals;

	totals->last_failed = Max(totals->last_failed, failure->last_failed);
	totals->last_seen = Max(totals->last_seen, failure->last_failed);
	totals->last_sqlstate = failure->last_sqlstate;
	entry->changed = bucket->changed = true;

	return failure->last_sqlstate != entry->failed_sqlstate ||
		   failure->last_failed - entry->failed_taken_at >= FAILED_ROLL_USECS;
}

void
qb_entry_add_failure(QbBucket *bucket, QbEntry *entry,
					 const QbStatement *failure)
{
	entry->totals.keep_private |= failure->keep_private;
	write_texts(bucket, entry, failure);
}

void
qb_entry_fill(QbBucket *bucket, QbEntry *entry, const QbStatement *statement)
{
	write_counts(bucket, entry, statement);
	write_texts(bucket, entry, statement);
	entry->recent_weight = Min(statement->calls, 1 / (1 - RECENT_RETENTION));
}

/* Returns the pattern that now includes from. */
static const QbPattern *
add_pattern(QbStatement *statement, QbPattern *from)
{
	QbPattern *rarest = NULL;

	foreach_ptr(QbPattern, pattern, statement->patterns)
	{
		if (qb_pattern_matches(pattern, from))
		{
			qb_pattern_add(pattern, from, 1);
			if (from->calls > 0 || from->table_rows > pattern->table_rows)
				pattern->table_rows = from->table_rows;
			return pattern;
		}
		if (rarest == NULL || pattern->calls < rarest->calls)
			rarest = pattern;
	}

	if (rarest != NULL && list_length(statement->patterns) == QB_MAX_PATTERNS)
		*rarest = *from;
	else
		statement->patterns = lappend(statement->patterns, from);
	return from;
}

static void
add_write(QbStatement *statement, QbWrite *from)
{
	foreach_ptr(QbWrite, write, statement->writes)
	{
		if (write->relid == from->relid)
		{
			write->rows_inserted += from->rows_inserted;
			write->rows_updated += from->rows_updated;
			write->rows_deleted += from->rows_deleted;
			write->updated_columns =
				bms_add_members(write->updated_columns, from->updated_columns);
			return;
		}
	}

	/* The oldest may well be to a table that was dropped and made again. */
	if (list_length(statement->writes) == QB_MAX_WRITES)
		statement->writes = list_delete_first(statement->writes);
	statement->writes = lappend(statement->writes, from);
}

void
qb_entry_add_call(QbBucket *bucket, QbEntry *entry, const QbStatement *call,
				  int calls_to_spare)
{
	QbStatement sum;
	int64 hours;
	double share;
	bool well_known = true;

	read_counts(bucket, entry, call->last_seen, &sum, &hours);
	entry->decayed_at += hours * USECS_PER_HOUR;

	sum.calls += call->calls;
	sum.total_ms += call->total_ms;
	sum.cancelled_calls += call->cancelled_calls;
	sum.lifetime_calls += call->calls;
	sum.lifetime_ms += call->total_ms;
	sum.last_seen = Max(sum.last_seen, call->last_seen);
	sum.remote = call->remote;
	sum.keep_private = call->keep_private;
	if (call->queryid != 0)
		sum.queryid = call->queryid;

	/* Slow calls are always recorded, and must not outvote sampled ones. */
	entry->recent_weight =
		entry->recent_weight * RECENT_RETENTION + call->calls;
	share = call->calls / entry->recent_weight;
	sum.recent_ms += share * (call->recent_ms - sum.recent_ms);
	sum.recent_buffers += share * (call->recent_buffers - sum.recent_buffers);

	foreach_ptr(QbPattern, pattern, call->patterns)
		well_known &= add_pattern(&sum, pattern)->calls >= qb_min_calls;
	foreach_ptr(QbWrite, write, call->writes)
		add_write(&sum, write);

	if (entry->calls_to_spare > 0)
		entry->calls_to_spare--;
	else if (well_known)
		entry->calls_to_spare = calls_to_spare;

	write_counts(bucket, entry, &sum);
	write_texts(bucket, entry, call);
	entry->records++;
}
