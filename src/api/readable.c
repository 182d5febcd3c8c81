/*
 * readable.c
 *	  The registry and the workload, cut down to what the caller may see.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/hsearch.h"

#include "api/listing.h"
#include "api/readable.h"
#include "base/compat.h"
#include "base/install.h"
#include "base/table.h"
#include "registry/mark.h"
#include "workload/store.h"

typedef struct ShapeSlot
{
	uint64 shape;
	const char *query;
} ShapeSlot;

/* Keep the records whose table, at that offset, the caller may see. */
static List *
on_visible_tables(List *records, size_t relid_offset)
{
	List *visible = NIL;

	foreach_ptr(char, record, records)
	{
		if (qb_listing_may_see_table(*(Oid *) (record + relid_offset)))
			visible = lappend(visible, record);
	}
	return visible;
}

static void
load_statements(QbReadable *readable)
{
	HASHCTL control = {.keysize = sizeof(uint64),
					   .entrysize = sizeof(ShapeSlot),
					   .hcxt = CurrentMemoryContext};

	readable->by_shape = hash_create("query_booster shapes", 256, &control,
									 HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	foreach_ptr(QbStatement, statement, qb_store_read(MyDatabaseId))
	{
		ShapeSlot *slot;
		bool found;

		if (!qb_listing_may_see_role(statement->key.role))
			continue;
		readable->statements = lappend(readable->statements, statement);
		slot = hash_search(readable->by_shape, &statement->key.shape,
						   HASH_ENTER, &found);
		if (!found)
			slot->query = statement->query;
	}
}

QbReadable *
qb_readable_load(bool with_tracks)
{
	QbReadable *readable = palloc0(sizeof(QbReadable));
	QbRegistry *registry;

	qb_install_require();
	registry = with_tracks ? qb_registry_load(CurrentMemoryContext)
						   : qb_registry_load_brief(CurrentMemoryContext);
	registry->optimizations = on_visible_tables(
		registry->optimizations, offsetof(QbOptimization, relid));
	registry->events =
		on_visible_tables(registry->events, offsetof(QbEvent, relid));
	registry->notes =
		on_visible_tables(registry->notes, offsetof(QbNote, relid));

	readable->registry = registry;
	load_statements(readable);
	return readable;
}

const char *
qb_readable_query(const QbReadable *readable, uint64 shape)
{
	const ShapeSlot *slot =
		hash_search(readable->by_shape, &shape, HASH_FIND, NULL);

	return slot != NULL ? slot->query : NULL;
}

bool
qb_readable_shows_plans(const QbReadable *readable,
						const QbOptimization *optimization)
{
	if (qb_listing_may_see_all())
		return true;

	for (int i = 0; i < optimization->serves.count; i++)
	{
		if (qb_readable_query(readable, optimization->serves.items[i]) == NULL)
			return false;
	}
	return optimization->serves.count > 0;
}

int64
qb_readable_bytes(const QbOptimization *optimization)
{
	int64 bytes = 0;

	if (!QB_KIND_IS_INDEX(optimization->kind))
		return 0;
	foreach_ptr(QbMark, mark, optimization->marks)
		bytes += qb_table_file_bytes(mark->object.objectId);
	return bytes;
}
