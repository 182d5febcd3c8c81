/*
 * journal.c
 *	  The registry's two files: the journal, and the statements' tracks.
 *
 * Each record's layout is given once, by a function that either writes or
 * reads it.  Changing one of them means a new version of its file.  Tracks are
 * apart because they are large, and listings and changes of state skip them.
 *
 * While a job runs, each change is appended in the layout of the whole file,
 * and a record there takes the place of an earlier one with its key.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "libpq/pqformat.h"
#include "miscadmin.h"
#include "utils/hsearch.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "base/statefile.h"
#include "registry/journal.h"

#define JOURNAL_VERSION 1
#define TRACKS_VERSION 1

#define MAX_EVENTS 5000
#define MAX_NOTES 10000
#define MAX_READINGS 96
#define UNTHINNED_READINGS 24

typedef struct Codec
{
	StringInfo buffer;
	bool reading;
} Codec;

typedef void (*RecordCodec)(Codec *codec, void *record);

/* These return the value read, or the one given once it is written. */
static uint32
code_uint32(Codec *codec, uint32 value)
{
	if (codec->reading)
		return pq_getmsgint(codec->buffer, 4);
	pq_sendint32(codec->buffer, value);
	return value;
}

static uint64
code_uint64(Codec *codec, uint64 value)
{
	if (codec->reading)
		return pq_getmsgint64(codec->buffer);
	pq_sendint64(codec->buffer, value);
	return value;
}

static double
code_double(Codec *codec, double value)
{
	if (codec->reading)
		return pq_getmsgfloat8(codec->buffer);
	pq_sendfloat8(codec->buffer, value);
	return value;
}

static char *
code_string(Codec *codec, char *value)
{
	if (codec->reading)
		return qb_statefile_get_string(codec->buffer);
	qb_statefile_put_string(codec->buffer, value);
	return value;
}

#define CODE(type, field) ((field) = code_##type(codec, (field)))

static void
code_shapes(Codec *codec, QbShapes *shapes)
{
	CODE(uint32, shapes->count);
	if (codec->reading && shapes->count > 0)
		shapes->items = palloc0(shapes->count * sizeof(uint64));
	for (int i = 0; i < shapes->count; i++)
		CODE(uint64, shapes->items[i]);
}

static List *
code_ids(Codec *codec, List *ids)
{
	int count = (int) code_uint32(codec, list_length(ids));

	for (int i = 0; i < count; i++)
	{
		if (codec->reading)
			ids = lappend_int(ids, 0);
		CODE(uint32, lfirst_int(list_nth_cell(ids, i)));
	}
	return ids;
}

static List *
code_list(Codec *codec, List *records, Size size, RecordCodec code_record)
{
	int count = (int) code_uint32(codec, list_length(records));

	for (int i = 0; i < count; i++)
	{
		if (codec->reading)
			records = lappend(records, palloc0(size));
		code_record(codec,
					codec->reading ? llast(records) : list_nth(records, i));
	}
	return records;
}

static void
code_optimization(Codec *codec, void *record)
{
	QbOptimization *optimization = record;

	CODE(uint32, optimization->id);
	CODE(uint32, optimization->relid);
	CODE(uint32, optimization->kind);
	CODE(uint32, optimization->state);
	CODE(string, optimization->definition);
	CODE(string, optimization->overflow_definition);
	CODE(string, optimization->reason);
	code_shapes(codec, &optimization->serves);
	code_shapes(codec, &optimization->shields);
	CODE(ids, optimization->replaces);
	CODE(double, optimization->estimated_speedup);
	CODE(uint64, optimization->estimated_bytes);
	CODE(double, optimization->estimated_build_ms);
	CODE(double, optimization->wasted_ms);
	CODE(double, optimization->write_ms);
	CODE(double, optimization->before_ms);
	CODE(double, optimization->after_ms);
	CODE(double, optimization->saved_ms);
	CODE(string, optimization->plan_before);
	CODE(string, optimization->plan_after);
	CODE(uint64, optimization->state_since);
	CODE(uint64, optimization->last_used);
	CODE(uint64, optimization->last_measured);
	CODE(uint64, optimization->scans_seen);
	CODE(uint32, optimization->keep_for_s);
	CODE(uint32, optimization->failed_attempts);
	CODE(uint64, optimization->retry_at);
	CODE(uint32, optimization->by_person);
	CODE(uint64, optimization->signature);
	CODE(uint32, optimization->marked_id);
	CODE(uint64, optimization->table_hash);
	CODE(uint32, optimization->sample_object);
}

static void
code_event(Codec *codec, void *record)
{
	QbEvent *event = record;

	CODE(uint64, event->at);
	CODE(uint32, event->id);
	CODE(uint32, event->relid);
	CODE(uint32, event->kind);
	CODE(uint32, event->state);
	CODE(string, event->definition);
	CODE(string, event->reason);
}

static void
code_note(Codec *codec, void *record)
{
	QbNote *note = record;

	CODE(uint64, note->shape);
	CODE(uint32, note->relid);
	CODE(string, note->text);
}

static void
code_journal(Codec *codec, QbRegistry *registry)
{
	CODE(uint64, registry->last_cycle);
	registry->optimizations =
		code_list(codec, registry->optimizations, sizeof(QbOptimization),
				  code_optimization);
	registry->events =
		code_list(codec, registry->events, sizeof(QbEvent), code_event);
	registry->notes =
		code_list(codec, registry->notes, sizeof(QbNote), code_note);
}

static void
code_reading(Codec *codec, void *record)
{
	QbReading *reading = record;

	CODE(uint64, reading->at);
	CODE(double, reading->calls);
	CODE(double, reading->total_ms);
}

static void
code_track(Codec *codec, void *record)
{
	QbTrack *track = record;

	CODE(uint32, track->key.database);
	CODE(uint32, track->key.role);
	CODE(uint64, track->key.shape);
	CODE(uint64, track->key.context);
	CODE(uint64, track->checked_at);
	CODE(double, track->checked_ms);
	CODE(double, track->checked_buffers);
	CODE(uint64, track->checked_exemplars);
	CODE(uint64, track->plans_tried_at);
	CODE(uint64, track->advised_at);
	track->readings =
		code_list(codec, track->readings, sizeof(QbReading), code_reading);
}

static char *
file_name_in(Oid database, const char *what)
{
	return psprintf("%u.%s", database, what);
}

static char *
file_name(const char *what)
{
	return file_name_in(MyDatabaseId, what);
}

static uint32
hash_buffer(const StringInfoData *buffer)
{
	return hash_bytes((const unsigned char *) buffer->data, buffer->len);
}

/* The last record for each key, in the place of the first. */
static List *
latest_versions(List *records, size_t key_offset, Size key_size)
{
	HASHCTL control = {.keysize = key_size,
					   .entrysize = key_size + sizeof(int),
					   .hcxt = CurrentMemoryContext};
	HTAB *places =
		hash_create("query_booster journal", list_length(records) + 1,
					&control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	List *latest = NIL;

	foreach_ptr(char, record, records)
	{
		bool found;
		char *entry =
			hash_search(places, record + key_offset, HASH_ENTER, &found);
		int *place = (int *) (entry + key_size);

		if (found)
			lfirst(list_nth_cell(latest, *place)) = record;
		else
		{
			*place = list_length(latest);
			latest = lappend(latest, record);
		}
	}
	hash_destroy(places);
	return latest;
}

static void
read_journal(const char *name, QbRegistry *registry)
{
	Codec codec = {qb_statefile_read(name, JOURNAL_VERSION), true};

	if (codec.buffer == NULL)
		return;
	while (codec.buffer->cursor < codec.buffer->len)
		code_journal(&codec, registry);
	registry->optimizations = latest_versions(
		registry->optimizations, offsetof(QbOptimization, id), sizeof(int));
	pfree(codec.buffer->data);
}

void
qb_journal_read(QbRegistry *registry)
{
	read_journal(file_name("journal"), registry);
}

void
qb_journal_edit(Oid database, bool (*edit)(QbRegistry *journal))
{
	char *name = file_name_in(database, "journal");
	Codec codec = {makeStringInfo(), false};
	QbRegistry journal = {0};

	read_journal(name, &journal);
	if (edit(&journal))
	{
		code_journal(&codec, &journal);
		(void) qb_statefile_write(name, JOURNAL_VERSION, codec.buffer, LOG);
	}
}

void
qb_journal_read_tracks(QbRegistry *registry)
{
	Codec codec = {qb_statefile_read(file_name("tracks"), TRACKS_VERSION),
				   true};
	List *tracks = NIL;

	if (codec.buffer == NULL)
		return;
	while (codec.buffer->cursor < codec.buffer->len)
		tracks = code_list(&codec, tracks, sizeof(QbTrack), code_track);
	registry->tracks = latest_versions(tracks, offsetof(QbTrack, key),
									   sizeof(QbStatementKey));
	registry->saved_tracks_hash = hash_buffer(codec.buffer);
	pfree(codec.buffer->data);
}

/*
 * Readings are running totals, so dropping one only merges two periods.  Merge
 * those that are shortest for their age: the recent past stays in detail.
 */
static void
thin_readings(QbTrack *track)
{
	while (list_length(track->readings) > MAX_READINGS)
	{
		const QbReading *newest = llast(track->readings);
		int end = list_length(track->readings) - UNTHINNED_READINGS;
		double least = 0;
		int victim = 0;

		for (int i = 1; i < end; i++)
		{
			const QbReading *before = list_nth(track->readings, i - 1);
			const QbReading *after = list_nth(track->readings, i + 1);
			double span = (double) (after->at - before->at) /
						  (double) Max(newest->at - before->at, 1);

			if (victim == 0 || span < least)
			{
				least = span;
				victim = i;
			}
		}
		track->readings = list_delete_nth_cell(track->readings, victim);
	}
}

static void
note_saved(QbRegistry *registry)
{
	list_free(registry->unsaved_optimizations);
	list_free(registry->unsaved_events);
	list_free(registry->unsaved_tracks);
	registry->unsaved_optimizations = NIL;
	registry->unsaved_events = NIL;
	registry->unsaved_tracks = NIL;
	registry->may_append = true;
}

void
qb_journal_write(QbRegistry *registry, List *optimizations)
{
	QbRegistry trimmed = *registry;
	Codec codec = {makeStringInfo(), false};
	uint32 tracks_hash;

	trimmed.optimizations = optimizations;
	trimmed.events = list_copy_tail(
		registry->events, Max(list_length(registry->events) - MAX_EVENTS, 0));
	trimmed.notes = list_truncate(list_copy(registry->notes), MAX_NOTES);
	code_journal(&codec, &trimmed);
	list_free(trimmed.events);
	list_free(trimmed.notes);
	qb_statefile_write(file_name("journal"), JOURNAL_VERSION, codec.buffer,
					   ERROR);

	foreach_ptr(QbTrack, track, registry->tracks)
		thin_readings(track);
	resetStringInfo(codec.buffer);
	code_list(&codec, registry->tracks, sizeof(QbTrack), code_track);
	tracks_hash = hash_buffer(codec.buffer);
	if (tracks_hash != registry->saved_tracks_hash ||
		registry->unsaved_tracks != NIL)
		registry->wrote_tracks = qb_statefile_write(
			file_name("tracks"), TRACKS_VERSION, codec.buffer, ERROR);
	registry->saved_tracks_hash = tracks_hash;
	pfree(codec.buffer->data);
	note_saved(registry);
}

bool
qb_journal_append(QbRegistry *registry)
{
	QbRegistry changes = {.last_cycle = registry->last_cycle,
						  .optimizations = registry->unsaved_optimizations,
						  .events = registry->unsaved_events};
	Codec codec = {makeStringInfo(), false};

	if (!registry->may_append ||
		(registry->unsaved_tracks != NIL && !registry->wrote_tracks))
		return false;
	registry->may_append = false;

	code_journal(&codec, &changes);
	if (!qb_statefile_append(file_name("journal"), JOURNAL_VERSION,
							 codec.buffer))
		return false;

	if (registry->unsaved_tracks != NIL)
	{
		resetStringInfo(codec.buffer);
		code_list(&codec, registry->unsaved_tracks, sizeof(QbTrack),
				  code_track);
		registry->saved_tracks_hash = 0;
		if (!qb_statefile_append(file_name("tracks"), TRACKS_VERSION,
								 codec.buffer))
			return false;
	}
	note_saved(registry);
	return true;
}

void
qb_journal_note_change(QbRegistry *registry, QbOptimization *optimization)
{
	MemoryContext caller = MemoryContextSwitchTo(registry->context);

	registry->unsaved_optimizations =
		lappend(registry->unsaved_optimizations, optimization);
	MemoryContextSwitchTo(caller);
}

void
qb_journal_record(QbRegistry *registry, QbOptimization *optimization,
				  QbState state, const char *reason)
{
	MemoryContext caller = MemoryContextSwitchTo(registry->context);
	QbEvent *event = palloc(sizeof(QbEvent));

	event->at = GetCurrentTimestamp();
	event->id = optimization->id;
	event->relid = optimization->relid;
	event->kind = optimization->kind;
	event->state = state;
	event->definition = pstrdup(optimization->definition);
	event->reason = reason != NULL ? pstrdup(reason) : NULL;
	registry->events = lappend(registry->events, event);
	registry->unsaved_events = lappend(registry->unsaved_events, event);

	if (state != optimization->state)
		optimization->state_since = event->at;
	optimization->state = state;
	optimization->reason = event->reason;
	MemoryContextSwitchTo(caller);
}
