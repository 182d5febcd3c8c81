/*
 * table_cache.c
 *	  This backend's copy of each table's marks, plan rules and orderings.
 *
 * Every planned statement looks here, so a hit is one probe of an inlined hash
 * table.  An entry goes with its table's relcache entry, and a full cache
 * starts afresh.
 */
#include "postgres.h"

#include "access/transam.h"
#include "common/hashfn.h"
#include "utils/inval.h"
#include "utils/memutils.h"

#include "base/compat.h"
#include "base/table.h"
#include "registry/ledger.h"
#include "registry/mark.h"
#include "steer/table_cache.h"

#define QB_MAX_CACHED_TABLES 50000

/* Loaded separately: of a thousand partitions, none is asked for its rules. */
typedef enum Part
{
	PART_MARKS,
	PART_RULES,
	PART_ORDERINGS, /* their ids */
	PART_COUNT
} Part;

typedef struct CachedTable
{
	Oid relid;
	char status; /* for simplehash */
	bool loaded[PART_COUNT];
	List *parts[PART_COUNT]; /* each element is a single allocation */
} CachedTable;

#define SH_PREFIX tables
#define SH_ELEMENT_TYPE CachedTable
#define SH_KEY_TYPE Oid
#define SH_KEY relid
#define SH_HASH_KEY(table, key) murmurhash32(key)
#define SH_EQUAL(table, a, b) ((a) == (b))
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

static MemoryContext cache_context;
static tables_hash *cache;

/* The table being read from the catalog, and whether it changed meanwhile. */
static Oid loading_relid;
static bool loading_is_stale;

static void
empty_cache(void)
{
	MemoryContextReset(cache_context);
	cache = tables_create(cache_context, 16, NULL);
}

static void
forget_table(Datum arg, Oid relid)
{
	CachedTable *table;

	if (!OidIsValid(relid) || relid == loading_relid)
		loading_is_stale = true;

	if (!OidIsValid(relid))
		empty_cache();
	else if ((table = tables_lookup(cache, relid)) != NULL)
	{
		for (int part = 0; part < PART_COUNT; part++)
			list_free_deep(table->parts[part]);
		tables_delete_item(cache, table);
	}
}

static QbMark *
copy_mark(const QbMark *mark)
{
	Size shields_size = mark->shields.count * sizeof(uint64);
	QbMark *copy = palloc(sizeof(QbMark) + shields_size);

	*copy = *mark;
	copy->serves = (QbShapes){0};
	copy->shields.items = (uint64 *) (copy + 1);
	if (shields_size > 0)
		memcpy(copy->shields.items, mark->shields.items, shields_size);
	return copy;
}

static QbPlanRule *
copy_rule(const QbPlanRule *rule)
{
	Size settings_size = strlen(rule->settings) + 1;
	QbPlanRule *copy = palloc(sizeof(QbPlanRule) + settings_size);

	*copy = *rule;
	copy->settings = memcpy(copy + 1, rule->settings, settings_size);
	return copy;
}

static List *
read_part(Oid relid, Part part)
{
	if (part == PART_MARKS)
		return qb_mark_list(relid);
	return part == PART_RULES ? qb_ledger_plan_rules(qb_table_root(relid))
							  : qb_ledger_orderings(relid);
}

static void *
copy_item(const void *item, Part part)
{
	if (part == PART_MARKS)
		return copy_mark(item);
	if (part == PART_RULES)
		return copy_rule(item);
	return memcpy(palloc(sizeof(int)),
				  &((const QbLedgerEntry *) item)->verdict.id, sizeof(int));
}

static pg_noinline List *
load_part(Oid relid, Part part)
{
	MemoryContext scratch = AllocSetContextCreate(
		CurrentMemoryContext, "query_booster marks", ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	List *items;
	List *copies = NIL;
	CachedTable *table;
	bool found;

	loading_relid = relid;
	do
	{
		loading_is_stale = false;
		items = read_part(relid, part);
	} while (loading_is_stale);

	if (cache->members >= QB_MAX_CACHED_TABLES)
		empty_cache();

	MemoryContextSwitchTo(cache_context);
	foreach_ptr(void, item, items)
		copies = lappend(copies, copy_item(item, part));
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);

	table = tables_insert(cache, relid, &found);
	if (!found)
		*table = (CachedTable){.relid = relid, .status = table->status};
	table->parts[part] = copies;
	table->loaded[part] = true;
	return copies;
}

static inline List *
get_part(Oid relid, Part part)
{
	const CachedTable *table;

	if (relid < FirstNormalObjectId)
		return NIL;
	table = tables_lookup(cache, relid);
	if (likely(table != NULL && table->loaded[part]))
		return table->parts[part];
	return load_part(relid, part);
}

List *
qb_table_cache_marks(Oid relid)
{
	return get_part(relid, PART_MARKS);
}

List *
qb_table_cache_rules(Oid relid)
{
	return get_part(relid, PART_RULES);
}

bool
qb_table_cache_is_ordered(Oid relid)
{
	return get_part(qb_table_root(relid), PART_ORDERINGS) != NIL;
}

void
qb_table_cache_init(void)
{
	cache_context = AllocSetContextCreate(
		TopMemoryContext, "query_booster table cache", ALLOCSET_SMALL_SIZES);
	empty_cache();
	CacheRegisterRelcacheCallback(forget_table, (Datum) 0);
}
