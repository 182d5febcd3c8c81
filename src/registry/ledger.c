/*
 * ledger.c
 *	  Decisions that have no object of their own to carry a mark.
 *
 * An entry names its table twice.  The OID survives a rename, but holds only
 * in the database where the ledger was written and its physical copies; the
 * first line identifies that origin.  Elsewhere a hash of the name is used.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/transam.h"
#include "access/xlog.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_namespace.h"
#include "commands/comment.h"
#include "storage/lmgr.h"
#include "utils/hsearch.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "base/install.h"
#include "base/table.h"
#include "registry/ledger.h"
#include "registry/verdict.h"

#define FIRST_LINE QB_VERDICT_THIS_VERSION "ledger"
#define MAX_UNIX_TIME UINT64CONST(100000000000)

typedef struct NamedTable
{
	uint64 name_hash;
	Oid relid;
} NamedTable;

bool
qb_ledger_holds(QbKind kind, QbState state)
{
	return state == QB_STATE_BANNED ||
		   (state == QB_STATE_ACTIVE && !QB_KIND_HAS_OBJECTS(kind));
}

static uint64
origin_of(Oid schema)
{
	return qb_optimization_hash(GetSystemIdentifier(), psprintf("%u", schema));
}

/* 0 if the table is gone. */
static uint64
name_hash_of(Oid relid)
{
	const char *name = qb_table_name(relid);

	return name != NULL ? qb_optimization_hash(0, name) : 0;
}

/*
 * Is the definition only names and options, on one line?  Then it has no
 * constant to leak, and no way to end the statement that it is put into.
 */
static bool
is_plain(const char *definition, QbKind kind)
{
	const char *punctuation = kind == QB_KIND_PLAN ? "_,.=-" : "_,.= ()\"";
	bool quoted = false;
	int depth = 0;

	for (const char *next = definition; *next != '\0'; next++)
	{
		if (*next == '\n')
			return false;
		if (!quoted && !isalnum((unsigned char) *next) &&
			!IS_HIGHBIT_SET(*next) && strchr(punctuation, *next) == NULL)
			return false;

		if (*next == '"')
			quoted = !quoted;
		if (quoted)
			continue;
		depth += (*next == '(') - (*next == ')');
		if (depth < 0 || depth > 1 || pg_strncasecmp(next, " WHERE", 6) == 0)
			return false;
	}
	return !quoted && depth == 0;
}

static QbLedgerEntry *
parse_entry(const char *line)
{
	QbLedgerEntry *entry = palloc0(sizeof(QbLedgerEntry));
	QbReader reader = {line, false};
	uint64 since;

	qb_verdict_read(&reader, &entry->verdict);
	entry->relid = qb_verdict_read_number(&reader, " table=", 10, OID_MAX);
	entry->name_hash =
		qb_verdict_read_number(&reader, " name=", 16, PG_UINT64_MAX);
	since = qb_verdict_read_number(&reader, " since=", 10, MAX_UNIX_TIME);
	if (reader.failed ||
		(!qb_verdict_take(&reader, " definition=") && *reader.next != '\0') ||
		!qb_ledger_holds(entry->verdict.kind, entry->verdict.state) ||
		!is_plain(reader.next, entry->verdict.kind) ||
		(entry->verdict.kind == QB_KIND_PLAN &&
		 entry->verdict.serves.count == 0))
		return NULL;

	entry->since = time_t_to_timestamptz((pg_time_t) since);
	entry->definition = pstrdup(reader.next);
	return entry;
}

static char *
read_comment(Oid schema)
{
	char *comment = GetComment(schema, NamespaceRelationId, 0);

	return comment != NULL ? comment : pstrdup("");
}

/* The well-formed entries that start with prefix, tables not yet looked up. */
static List *
read_entries(const char *prefix)
{
	Oid schema = get_namespace_oid(QB_EXTENSION_NAME, true);
	char *comment = read_comment(schema);
	char *rest;
	QbReader first = {strtok_r(comment, "\n", &rest), false};
	List *entries = NIL;
	const char *line;
	bool same_origin;

	if (first.next == NULL || !qb_verdict_take(&first, FIRST_LINE))
		return NIL;
	same_origin = qb_verdict_read_number(&first, " origin=", 16,
										 PG_UINT64_MAX) == origin_of(schema);

	while ((line = strtok_r(NULL, "\n", &rest)) != NULL)
	{
		QbLedgerEntry *entry = strncmp(line, prefix, strlen(prefix)) == 0
								   ? parse_entry(line)
								   : NULL;

		if (entry == NULL)
			continue;
		if (!same_origin)
			entry->relid = InvalidOid;
		entries = lappend(entries, entry);
	}
	pfree(comment);
	return entries;
}

static List *
entries_on_table(const char *prefix, Oid relid)
{
	List *entries = read_entries(prefix);
	uint64 name_hash = entries != NIL ? name_hash_of(relid) : 0;
	List *found = NIL;

	foreach_ptr(QbLedgerEntry, entry, entries)
		if (OidIsValid(entry->relid) ? entry->relid == relid
									 : entry->name_hash == name_hash)
			found = lappend(found, entry);
	return found;
}

List *
qb_ledger_orderings(Oid relid)
{
	return entries_on_table("active ordering ", relid);
}

List *
qb_ledger_plan_rules(Oid relid)
{
	List *rules = NIL;

	foreach_ptr(QbLedgerEntry, entry, entries_on_table("active plan ", relid))
	{
		QbPlanRule *rule = palloc(sizeof(QbPlanRule));

		rule->id = entry->verdict.id;
		rule->shape = entry->verdict.serves.items[0];
		rule->settings = entry->definition;
		rules = lappend(rules, rule);
	}
	return rules;
}

static HTAB *
tables_by_name_hash(void)
{
	HASHCTL control = {.keysize = sizeof(uint64),
					   .entrysize = sizeof(NamedTable),
					   .hcxt = CurrentMemoryContext};
	HTAB *tables = hash_create("query_booster table names", 256, &control,
							   HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	Relation catalog = table_open(RelationRelationId, AccessShareLock);
	SysScanDesc scan =
		systable_beginscan(catalog, InvalidOid, false, NULL, 0, NULL);
	HeapTuple tuple;

	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		Form_pg_class class = (Form_pg_class) GETSTRUCT(tuple);
		uint64 name_hash;
		NamedTable *table;

		if (class->oid < FirstNormalObjectId ||
			(class->relkind != RELKIND_RELATION &&
			 class->relkind != RELKIND_MATVIEW &&
			 class->relkind != RELKIND_PARTITIONED_TABLE))
			continue;
		name_hash = name_hash_of(class->oid);
		table = hash_search(tables, &name_hash, HASH_ENTER, NULL);
		table->relid = class->oid;
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);

	return tables;
}

List *
qb_ledger_read(void)
{
	HTAB *tables = NULL;
	List *entries = NIL;

	foreach_ptr(QbLedgerEntry, entry, read_entries(""))
	{
		if (!OidIsValid(entry->relid))
		{
			const NamedTable *table;

			if (tables == NULL)
				tables = tables_by_name_hash();
			table = hash_search(tables, &entry->name_hash, HASH_FIND, NULL);

			/* Without a table it stays: a restore may yet bring one. */
			if (table != NULL)
				entry->relid = table->relid;
		}
		else if (get_rel_relkind(entry->relid) == '\0')
			continue;
		entries = lappend(entries, entry);
	}
	hash_destroy(tables);
	return entries;
}

static void
append_entry(StringInfo text, const QbLedgerEntry *entry)
{
	uint64 name_hash = OidIsValid(entry->relid) ? name_hash_of(entry->relid)
												: entry->name_hash;

	appendStringInfoChar(text, '\n');
	qb_verdict_append(text, &entry->verdict);
	appendStringInfo(text, " table=%u name=%llx since=%lld", entry->relid,
					 (unsigned long long) name_hash,
					 (long long) timestamptz_to_time_t(entry->since));
	if (entry->definition[0] != '\0' &&
		is_plain(entry->definition, entry->verdict.kind))
		appendStringInfo(text, " definition=%s", entry->definition);
}

/* The ledger as it should be, or an empty string if it has no entries. */
static char *
format_ledger(Oid schema, const QbOptimization *changed)
{
	StringInfoData text;
	int empty_length;

	initStringInfo(&text);
	appendStringInfo(&text, FIRST_LINE " origin=%llx",
					 (unsigned long long) origin_of(schema));
	empty_length = text.len;

	foreach_ptr(QbLedgerEntry, entry, qb_ledger_read())
	{
		if (changed == NULL || entry->relid != changed->relid ||
			(entry->verdict.id != changed->id &&
			 entry->verdict.id != changed->marked_id))
			append_entry(&text, entry);
	}
	if (changed != NULL && qb_ledger_holds(changed->kind, changed->state))
		append_entry(&text,
					 &(QbLedgerEntry){.verdict = qb_verdict_of(changed),
									  .relid = changed->relid,
									  .since = changed->state_since,
									  .definition = changed->definition});

	if (text.len == empty_length)
		resetStringInfo(&text);
	return text.data;
}

/* Spares most changes of state the work of formatting the whole ledger. */
static bool
concerns_ledger(const QbOptimization *optimization, const char *comment)
{
	return qb_ledger_holds(optimization->kind, optimization->state) ||
		   optimization->marked_id != 0 ||
		   strstr(comment, psprintf(" id=%d ", optimization->id)) != NULL;
}

void
qb_ledger_update(const QbOptimization *optimization)
{
	Oid schema = get_namespace_oid(QB_EXTENSION_NAME, false);
	QbReader comment = {0};
	const char *old_text;
	const char *new_text;
	bool is_ledger;

	LockDatabaseObject(NamespaceRelationId, schema, 0,
					   ShareUpdateExclusiveLock);
	comment.next = old_text = read_comment(schema);
	is_ledger = qb_verdict_take(&comment, FIRST_LINE);
	if (!is_ledger && qb_verdict_take(&comment, QB_VERDICT_ANY_VERSION) &&
		isdigit((unsigned char) *comment.next))
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("the ledger was written by a newer query_booster"),
			errhint(
				"Install that version, or give up its bans with COMMENT ON SCHEMA query_booster IS NULL."));

	if (optimization != NULL ? !concerns_ledger(optimization, old_text)
							 : !is_ledger)
		return;
	new_text = format_ledger(schema, optimization);
	if (strcmp(new_text, old_text) == 0)
		return;

	if (optimization != NULL && !QB_KIND_HAS_OBJECTS(optimization->kind))
		qb_verdict_invalidate(optimization->relid);
	qb_verdict_store(NamespaceRelationId, schema, new_text);
}
