/*
 * multimap.c
 *	  Lists of pointers, found by a number.
 */
#include "postgres.h"

#include "utils/hsearch.h"

#include "base/multimap.h"

struct QbMultimap
{
	MemoryContext context;
	HTAB *slots;
};

typedef struct Slot
{
	uint64 key;
	List *items;
} Slot;

QbMultimap *
qb_multimap_create(void)
{
	QbMultimap *map = palloc(sizeof(QbMultimap));
	HASHCTL control = {.keysize = sizeof(uint64),
					   .entrysize = sizeof(Slot),
					   .hcxt = CurrentMemoryContext};

	map->context = CurrentMemoryContext;
	map->slots = hash_create("query_booster multimap", 64, &control,
							 HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	return map;
}

void
qb_multimap_add(QbMultimap *map, uint64 key, void *item)
{
	MemoryContext caller = MemoryContextSwitchTo(map->context);
	bool found;
	Slot *slot = hash_search(map->slots, &key, HASH_ENTER, &found);

	if (!found)
		slot->items = NIL;
	if (slot->items == NIL || llast(slot->items) != item)
		slot->items = lappend(slot->items, item);
	MemoryContextSwitchTo(caller);
}

void
qb_multimap_remove(QbMultimap *map, uint64 key, void *item)
{
	Slot *slot = hash_search(map->slots, &key, HASH_FIND, NULL);

	if (slot != NULL)
		slot->items = list_delete_ptr(slot->items, item);
}

List *
qb_multimap_get(const QbMultimap *map, uint64 key)
{
	const Slot *slot = hash_search(map->slots, &key, HASH_FIND, NULL);

	return slot != NULL ? slot->items : NIL;
}

void *
qb_multimap_first(const QbMultimap *map, uint64 key)
{
	List *items = qb_multimap_get(map, key);

	return items != NIL ? linitial(items) : NULL;
}
