/*
 * reconcile.c
 *	  Making the journal agree with the catalog.
 *
 * The journal may be missing (a restore), old (a base backup) or one step
 * behind (a crash), and users may have dropped or taken over our objects.
 * Wherever the two differ, the catalog is right.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_attribute.h"
#include "catalog/pg_class.h"
#include "common/hashfn.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/hsearch.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "base/settings.h"
#include "base/table.h"
#include "registry/journal.h"
#include "registry/key_wrapper.h"
#include "registry/ledger.h"
#include "registry/reconcile.h"

/* An id as used on one table; with InvalidOid, as used on any. */
typedef struct SlotKey
{
	int id;
	Oid relid;
} SlotKey;

typedef struct Slot
{
	SlotKey key;
	QbOptimization *optimization;
	const QbLedgerEntry *entry; /* set in the slot for any table */
} Slot;

static Slot *
find_slot(HTAB *slots, int id, Oid relid)
{
	SlotKey key = {id, relid};
	bool found;
	Slot *slot = hash_search(slots, &key, HASH_ENTER, &found);

	if (!found)
		*slot = (Slot){.key = key};
	return slot;
}

static void
add_record(QbRegistry *registry, HTAB *slots, QbOptimization *record)
{
	registry->optimizations = lappend(registry->optimizations, record);
	find_slot(slots, record->id, InvalidOid)->optimization = record;
	find_slot(slots, record->id, record->relid)->optimization = record;
	if (record->marked_id != 0)
		find_slot(slots, record->marked_id, record->relid)->optimization =
			record;
}

/*
 * The record that a verdict on this table is about, added if there is none.
 * A detached partition's marks bear an id that is in use, and get another.
 */
static QbOptimization *
record_for(QbRegistry *registry, HTAB *slots, const QbMark *verdict, Oid relid)
{
	QbOptimization *record =
		find_slot(slots, verdict->id, relid)->optimization;

	if (record != NULL)
		return record;

	record = palloc0(sizeof(QbOptimization));
	record->id = verdict->id;
	record->relid = relid;
	record->kind = verdict->kind;
	record->state = QB_STATE_RECOMMENDED;
	record->signature = verdict->signature;
	record->definition = pstrdup("");
	if (find_slot(slots, record->id, InvalidOid)->optimization != NULL)
	{
		record->marked_id = verdict->id;
		record->id = qb_optimization_id(relid, verdict->signature);
	}
	while (find_slot(slots, record->id, InvalidOid)->optimization != NULL)
		record->id = qb_optimization_next_id(record->id);

	add_record(registry, slots, record);
	return record;
}

/* Where the keyword first stands in generated SQL, outside any quotes. */
static char *
find_keyword(char *sql, const char *keyword)
{
	char quote = '\0';
	int depth = 0;

	for (; *sql != '\0'; sql++)
	{
		if (quote != '\0')
			quote = *sql == quote ? '\0' : quote;
		else if (*sql == '"' || *sql == '\'')
			quote = *sql;
		else if (depth == 0 && strncmp(sql, keyword, strlen(keyword)) == 0)
			return sql;
		else
			depth += (*sql == '(') - (*sql == ')');
	}
	elog(ERROR, "no \"%s\" in an object's definition", keyword);
}

/* The object's definition, or NULL if it is gone or a user's DDL has it. */
static char *
catalog_definition(const QbMark *mark)
{
	bool is_index = QB_KIND_IS_INDEX(mark->kind);
	Oid object = mark->object.objectId;
	char *sql = NULL;
	int guc_level;

	if (!ConditionalLockRelationOid(mark->leaf, AccessShareLock))
		return NULL;
	guc_level = NewGUCNestLevel();
	(void) set_config_option("search_path", "pg_catalog", PGC_USERSET,
							 PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
	(void) set_config_option("datestyle", "ISO", PGC_USERSET, PGC_S_SESSION,
							 GUC_ACTION_SAVE, true, 0, false);
	if (SearchSysCacheExists1(is_index ? INDEXRELID : STATEXTOID,
							  ObjectIdGetDatum(object)))
		sql = TextDatumGetCString(DirectFunctionCall1(
			is_index ? pg_get_indexdef : pg_get_statisticsobjdef,
			ObjectIdGetDatum(object)));
	if (sql != NULL && is_index)
		sql = qb_key_wrapper_strip(object, sql);
	AtEOXact_GUC(false, guc_level);
	UnlockRelationOid(mark->leaf, AccessShareLock);

	if (sql == NULL)
		return NULL;
	if (is_index)
		return find_keyword(sql, " USING ") + 1;
	*find_keyword(sql, " FROM ") = '\0';
	return find_keyword(sql, " ON ") + 1;
}

/* Returns false, changing nothing, if it cannot be done now. */
static bool
recover_definition(QbRegistry *registry, QbOptimization *record)
{
	const QbMark *main_mark = NULL;
	const QbMark *overflow_mark = NULL;
	const char *definition;
	const char *overflow;

	foreach_ptr(QbMark, mark, record->marks)
	{
		if (mark->is_overflow)
			overflow_mark = mark;
		else
			main_mark = mark;
	}
	definition = main_mark ? catalog_definition(main_mark) : NULL;
	overflow = overflow_mark ? catalog_definition(overflow_mark) : NULL;
	if (definition == NULL || (overflow_mark != NULL && overflow == NULL))
		return false;

	record->definition = MemoryContextStrdup(registry->context, definition);
	if (overflow != NULL)
		record->overflow_definition =
			MemoryContextStrdup(registry->context, overflow);
	return true;
}

/* A hash of the table's files and columns, which a migration changes. */
static uint64
hash_table(Oid relid)
{
	uint64 hash = 0;

	foreach_oid(leaf, qb_table_leaves(relid))
	{
		HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(leaf));

		if (!HeapTupleIsValid(tuple))
			continue;
		hash = hash_combine64(hash,
							  ((Form_pg_class) GETSTRUCT(tuple))->relfilenode);
		ReleaseSysCache(tuple);
	}

	for (AttrNumber attnum = 1;; attnum++)
	{
		HeapTuple tuple = SearchSysCache2(ATTNUM, ObjectIdGetDatum(relid),
										  Int16GetDatum(attnum));
		Form_pg_attribute column;

		if (!HeapTupleIsValid(tuple))
			return hash;
		column = (Form_pg_attribute) GETSTRUCT(tuple);
		hash += column->atttypid + ((uint64) column->atttypmod << 32);
		hash = qb_optimization_hash(hash, NameStr(column->attname));
		hash += column->attcollation;
		ReleaseSysCache(tuple);
	}
}

/*
 * The mark that speaks for all.  A new partition's object may be on trial
 * while the others are active; an overflow index is nothing without its twin.
 */
static const QbMark *
leading_mark(List *marks)
{
	const QbMark *leader = NULL;

	foreach_ptr(QbMark, mark, marks)
	{
		if (!mark->is_overflow &&
			(leader == NULL || mark->state == QB_STATE_ACTIVE))
			leader = mark;
	}
	return leader;
}

void
qb_reconcile_remember(QbOptimization *optimization, List *marks)
{
	const QbMark *leader = leading_mark(marks);

	if (leader == NULL)
		return;
	optimization->sample_object = leader->object.objectId;
	optimization->table_hash = hash_table(optimization->relid);
}

void
qb_reconcile_definition(QbRegistry *registry, QbOptimization *optimization)
{
	uint64 hash = hash_table(optimization->relid);

	if (hash != optimization->table_hash &&
		recover_definition(registry, optimization))
		optimization->table_hash = hash;
}

/* Returns whether the journal had another state. */
static bool
follow_verdict(QbRegistry *registry, QbOptimization *record,
			   const QbMark *verdict)
{
	record->shields = verdict->shields;
	if (record->state == verdict->state)
		return false;

	record->by_person = verdict->by_person;
	record->before_ms = verdict->before_ms;
	record->after_ms = verdict->after_ms;
	record->keep_for_s = verdict->keep_for_s;
	if (record->serves.count == 0)
		record->serves = verdict->serves;
	qb_journal_record(registry, record, verdict->state,
					  "found so in the catalog after a restore, failover or "
					  "crash");
	record->last_used = record->state_since;
	return true;
}

static bool
object_exists(const QbOptimization *record)
{
	return SearchSysCacheExists1(QB_KIND_IS_INDEX(record->kind) ? RELOID
																: STATEXTOID,
								 ObjectIdGetDatum(record->sample_object));
}

/* The journal says that it is active, but no object has its mark. */
static void
close_vanished(QbRegistry *registry, QbOptimization *record)
{
	if (object_exists(record))
		qb_journal_record(registry, record, QB_STATE_KEPT,
						  "a user took it over, by changing its name or "
						  "comment or by adopting it into an index");
	else if (record->table_hash != hash_table(record->relid))
		qb_journal_record(registry, record, QB_STATE_EXPIRED,
						  "it was dropped by a change to its table");
	else
	{
		qb_journal_record(
			registry, record, QB_STATE_REVERTED,
			"a user dropped it, or a former primary did; it is not built again until expire_after has passed");
		record->retry_at =
			record->state_since + qb_expire_after_s * USECS_PER_SEC;
	}
}

static void
settle(QbRegistry *registry, QbOptimization *record,
	   const QbLedgerEntry *entry)
{
	const QbMark *mark = leading_mark(record->marks);

	if (mark != NULL)
		record->sample_object = mark->object.objectId;
	if (record->definition[0] == '\0' &&
		!recover_definition(registry, record) && entry != NULL)
		record->definition = entry->definition;

	if (entry != NULL && (mark == NULL || mark->state != QB_STATE_ACTIVE))
	{
		if (follow_verdict(registry, record, &entry->verdict))
			record->state_since = entry->since;
	}
	else if (mark != NULL)
	{
		/* Objects are marked as trials while they are being built. */
		if (record->state != QB_STATE_BUILDING ||
			mark->state != QB_STATE_TRIAL)
			(void) follow_verdict(registry, record, mark);
	}
	else if (qb_ledger_holds(record->kind, record->state))
		qb_journal_record(registry, record, QB_STATE_EXPIRED,
						  "it is no longer in the ledger");
	else if (record->state == QB_STATE_ACTIVE)
		close_vanished(registry, record);
}

static bool
is_root_table(Oid relid)
{
	return get_rel_relkind(relid) != '\0' && !get_rel_relispartition(relid);
}

void
qb_reconcile_registry(QbRegistry *registry)
{
	HASHCTL control = {.keysize = sizeof(SlotKey),
					   .entrysize = sizeof(Slot),
					   .hcxt = CurrentMemoryContext};
	List *journal = registry->optimizations;
	HTAB *slots =
		hash_create("query_booster ids", 2 * list_length(journal) + 16,
					&control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);

	registry->optimizations = NIL;
	foreach_ptr(QbOptimization, record, journal)
	{
		if (is_root_table(record->relid))
			add_record(registry, slots, record);
		else if (record->state == QB_STATE_ACTIVE)
			qb_journal_record(registry, record, QB_STATE_EXPIRED,
							  "its table was dropped or became a partition");
	}

	foreach_ptr(QbLedgerEntry, entry, qb_ledger_read())
	{
		QbOptimization *record;

		if (!is_root_table(entry->relid))
			continue;
		record = record_for(registry, slots, &entry->verdict, entry->relid);
		if (record->kind == entry->verdict.kind)
			find_slot(slots, record->id, InvalidOid)->entry = entry;
	}

	foreach_ptr(QbMark, mark, qb_mark_list_all())
	{
		QbOptimization *record =
			record_for(registry, slots, mark, qb_table_root(mark->leaf));

		if (record->kind == mark->kind)
			record->marks = lappend(record->marks, mark);
	}

	foreach_ptr(QbOptimization, record, registry->optimizations)
		settle(registry, record,
			   find_slot(slots, record->id, InvalidOid)->entry);
	hash_destroy(slots);
}
