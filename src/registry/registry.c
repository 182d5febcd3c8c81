/*
 * registry.c
 *	  This database's optimizations and their history.
 */
#include "postgres.h"

#include "utils/hsearch.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "registry/journal.h"
#include "registry/ledger.h"
#include "registry/reconcile.h"
#include "registry/registry.h"

/* Of optimizations that are over and done with.  Bans are all kept. */
#define MAX_CLOSED 2000

typedef struct TrackSlot
{
	QbStatementKey key;
	QbTrack *track;
} TrackSlot;

static void
index_record(QbRegistry *registry, QbOptimization *record)
{
	qb_multimap_add(registry->by_id, record->id, record);
	qb_multimap_add(registry->by_table, record->relid, record);
}

static void
index_records(QbRegistry *registry)
{
	registry->by_id = qb_multimap_create();
	registry->by_table = qb_multimap_create();
	foreach_ptr(QbOptimization, record, registry->optimizations)
		index_record(registry, record);
}

QbRegistry *
qb_registry_load_brief(MemoryContext parent)
{
	MemoryContext context = AllocSetContextCreate(
		parent, "query_booster registry", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	QbRegistry *registry = palloc0(sizeof(QbRegistry));

	registry->context = context;
	qb_journal_read(registry);

	/* The worker commits and then saves: see no catalog older than that. */
	InvalidateCatalogSnapshot();
	qb_reconcile_registry(registry);
	index_records(registry);

	MemoryContextSwitchTo(caller);
	return registry;
}

QbRegistry *
qb_registry_load(MemoryContext parent)
{
	QbRegistry *registry = qb_registry_load_brief(parent);
	MemoryContext caller = MemoryContextSwitchTo(registry->context);

	qb_journal_read_tracks(registry);
	MemoryContextSwitchTo(caller);
	return registry;
}

/* The records whose table, at that offset, passes. */
static List *
on_tables(List *records, size_t relid_offset, bool (*test)(Oid relid))
{
	List *kept = NIL;

	foreach_ptr(char, record, records)
	{
		if (test(*(Oid *) (record + relid_offset)))
			kept = lappend(kept, record);
	}
	return kept;
}

void
qb_registry_keep_tables(QbRegistry *registry, bool (*test)(Oid relid))
{
	registry->optimizations = on_tables(registry->optimizations,
										offsetof(QbOptimization, relid), test);
	registry->events =
		on_tables(registry->events, offsetof(QbEvent, relid), test);
	registry->notes =
		on_tables(registry->notes, offsetof(QbNote, relid), test);
	index_records(registry);
}

/* Write the optimization's state to its marks and to the ledger. */
static void
publish(QbOptimization *optimization)
{
	qb_ledger_update(optimization);
	qb_reconcile_remember(optimization, qb_mark_rewrite(optimization));
}

/* As when a user has dropped one index of a pair. */
static bool
has_stray_marks(const QbOptimization *optimization)
{
	foreach_ptr(QbMark, mark, optimization->marks)
	{
		if (mark->state == QB_STATE_ACTIVE &&
			optimization->state != QB_STATE_ACTIVE)
			return true;
	}
	return false;
}

void
qb_registry_repair(QbRegistry *registry)
{
	registry->may_change = true;
	qb_ledger_update(NULL);
	qb_mark_release_adopted();

	foreach_ptr(QbOptimization, optimization, registry->optimizations)
	{
		if (optimization->marks != NIL &&
			optimization->state == QB_STATE_ACTIVE)
			qb_reconcile_definition(registry, optimization);
		if (optimization->marked_id != 0 || has_stray_marks(optimization))
		{
			publish(optimization);
			optimization->marked_id = 0;
		}
	}
}

static bool
is_closed(const QbOptimization *optimization)
{
	return optimization->state > QB_STATE_ACTIVE &&
		   optimization->state != QB_STATE_BANNED;
}

static int
compare_newest_first(const ListCell *a, const ListCell *b)
{
	const QbOptimization *first = lfirst(a);
	const QbOptimization *second = lfirst(b);

	return timestamp_cmp_internal(second->state_since, first->state_since);
}

void
qb_registry_save(QbRegistry *registry)
{
	List *kept = NIL;
	List *closed = NIL;

	/* The caller may be looping over the records, so trim a copy. */
	foreach_ptr(QbOptimization, optimization, registry->optimizations)
	{
		if (is_closed(optimization))
			closed = lappend(closed, optimization);
		else
			kept = lappend(kept, optimization);
	}
	list_sort(closed, compare_newest_first);
	kept = list_concat(kept, list_truncate(closed, MAX_CLOSED));

	qb_journal_write(registry, kept);
	list_free(kept);
	list_free(closed);
}

void
qb_registry_save_changes(QbRegistry *registry)
{
	if (!qb_journal_append(registry))
		qb_registry_save(registry);
}

QbOptimization *
qb_registry_find(const QbRegistry *registry, int id)
{
	return qb_multimap_first(registry->by_id, id);
}

List *
qb_registry_on_table(const QbRegistry *registry, Oid relid)
{
	return list_copy(qb_multimap_get(registry->by_table, relid));
}

List *
qb_registry_around(const QbRegistry *registry, const QbStatement *statement)
{
	List *tables = qb_statement_tables(statement);
	List *records = NIL;

	foreach_oid(relid, tables)
		records =
			list_concat(records, qb_multimap_get(registry->by_table, relid));
	list_free(tables);
	return records;
}

QbOptimization *
qb_registry_match(const QbRegistry *registry, const QbOptimization *proposal)
{
	uint64 signature = qb_optimization_signature(proposal);

	foreach_ptr(QbOptimization, record,
				qb_multimap_get(registry->by_table, proposal->relid))
	{
		if (record->kind != proposal->kind)
			continue;

		/* The definition follows a renamed column; the signature does not. */
		if (record->signature == signature ||
			(record->kind != QB_KIND_PLAN &&
			 strcmp(record->definition, proposal->definition) == 0))
			return record;
	}
	return NULL;
}

static char *
copy_string(const char *string)
{
	return string != NULL ? pstrdup(string) : NULL;
}

static QbOptimization *
add_record(QbRegistry *registry, const QbOptimization *proposal)
{
	QbOptimization *record = palloc0(sizeof(QbOptimization));

	record->id = proposal->id;
	while (qb_registry_find(registry, record->id) != NULL)
		record->id = qb_optimization_next_id(record->id);
	record->relid = proposal->relid;
	record->kind = proposal->kind;
	record->state = QB_STATE_RECOMMENDED;
	record->state_since = GetCurrentTimestamp();
	record->signature = qb_optimization_signature(proposal);

	registry->optimizations = lappend(registry->optimizations, record);
	index_record(registry, record);
	return record;
}

static bool
may_be_recommended(const QbOptimization *record)
{
	if (record->state == QB_STATE_REVERTED)
		return record->retry_at <= GetCurrentTimestamp();
	return record->state == QB_STATE_RECOMMENDED || is_closed(record);
}

QbOptimization *
qb_registry_recommend(QbRegistry *registry, const QbOptimization *proposal)
{
	MemoryContext caller = MemoryContextSwitchTo(registry->context);
	QbOptimization *record = qb_registry_match(registry, proposal);
	bool is_new = record == NULL;

	if (is_new)
		record = add_record(registry, proposal);

	record->estimated_speedup = proposal->estimated_speedup;
	record->estimated_bytes = proposal->estimated_bytes;
	record->estimated_build_ms = proposal->estimated_build_ms;
	record->wasted_ms = proposal->wasted_ms;
	record->write_ms = proposal->write_ms;
	if (may_be_recommended(record) || record->definition[0] == '\0')
	{
		record->definition = pstrdup(proposal->definition);
		record->overflow_definition =
			copy_string(proposal->overflow_definition);
	}

	if (may_be_recommended(record))
	{
		record->serves = qb_shapes_copy(&proposal->serves);
		record->shields = qb_shapes_copy(&proposal->shields);
		record->replaces = list_copy(proposal->replaces);
		if (is_new || record->state != QB_STATE_RECOMMENDED)
		{
			record->by_person = false;
			qb_journal_record(registry, record, QB_STATE_RECOMMENDED,
							  proposal->reason);
		}
		else if (record->retry_at <= GetCurrentTimestamp())
			record->reason = copy_string(proposal->reason);
	}
	qb_journal_note_change(registry, record);

	MemoryContextSwitchTo(caller);
	return record;
}

void
qb_registry_withdraw(QbRegistry *registry, QbOptimization *optimization)
{
	registry->optimizations =
		list_delete_ptr(registry->optimizations, optimization);
	qb_multimap_remove(registry->by_id, optimization->id, optimization);
	qb_multimap_remove(registry->by_table, optimization->relid, optimization);
	registry->may_append = false;
}

void
qb_registry_set_state(QbRegistry *registry, QbOptimization *optimization,
					  QbState state, const char *reason)
{
	QbOptimization changed = *optimization;

	/* The catalog first, so that an error leaves the record as it was. */
	changed.state = state;
	if (state != optimization->state)
		changed.state_since = GetCurrentTimestamp();
	publish(&changed);
	changed.state = optimization->state;
	*optimization = changed;
	qb_journal_note_change(registry, optimization);

	if (state != optimization->state ||
		(reason != NULL && (optimization->reason == NULL ||
							strcmp(reason, optimization->reason) != 0)))
		qb_journal_record(registry, optimization, state, reason);
}

static TrackSlot *
track_slot(QbRegistry *registry, const QbStatementKey *key)
{
	bool found;
	TrackSlot *slot;

	if (registry->track_index == NULL)
	{
		HASHCTL control = {.keysize = sizeof(QbStatementKey),
						   .entrysize = sizeof(TrackSlot),
						   .hcxt = registry->context};

		registry->track_index =
			hash_create("query_booster tracks", 256, &control,
						HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
		foreach_ptr(QbTrack, track, registry->tracks)
		{
			slot = hash_search(registry->track_index, &track->key, HASH_ENTER,
							   NULL);
			slot->track = track;
		}
	}

	slot = hash_search(registry->track_index, key, HASH_ENTER, &found);
	if (!found)
		slot->track = NULL;
	return slot;
}

QbTrack *
qb_registry_track(QbRegistry *registry, const QbStatementKey *key)
{
	TrackSlot *slot = track_slot(registry, key);

	if (slot->track == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(registry->context);

		slot->track = palloc0(sizeof(QbTrack));
		slot->track->key = *key;
		registry->tracks = lappend(registry->tracks, slot->track);
		MemoryContextSwitchTo(caller);
	}
	return slot->track;
}

void
qb_registry_note_track(QbRegistry *registry, QbTrack *track)
{
	MemoryContext caller = MemoryContextSwitchTo(registry->context);

	registry->unsaved_tracks = lappend(registry->unsaved_tracks, track);
	MemoryContextSwitchTo(caller);
}

void
qb_registry_keep_tracks(QbRegistry *registry, List *statements)
{
	MemoryContext caller = MemoryContextSwitchTo(registry->context);
	List *kept = NIL;

	foreach_ptr(QbStatement, statement, statements)
	{
		QbTrack *track = track_slot(registry, &statement->key)->track;

		if (track != NULL)
			kept = lappend(kept, track);
	}
	registry->tracks = kept;
	hash_destroy(registry->track_index);
	registry->track_index = NULL;
	MemoryContextSwitchTo(caller);
}

int64
qb_registry_used_bytes(const QbRegistry *registry)
{
	int64 bytes = 0;

	foreach_ptr(QbOptimization, optimization, registry->optimizations)
	{
		if (optimization->state != QB_STATE_TRIAL &&
			optimization->state != QB_STATE_ACTIVE)
			continue;
		bytes += registry->may_change
					 ? qb_mark_bytes(optimization)
					 : qb_mark_list_bytes(optimization->marks);
	}
	return bytes;
}
