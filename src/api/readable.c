/*
 * readable.c
 *	  The registry and the workload, cut down to what the caller may see.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "api/listing.h"
#include "api/readable.h"
#include "base/compat.h"
#include "base/install.h"
#include "workload/store.h"

static void
load_statements(QbReadable *readable)
{
	readable->by_shape = qb_multimap_create();
	foreach_ptr(QbStatement, statement, qb_store_read(MyDatabaseId))
	{
		if (!qb_listing_may_see_role(statement->key.role))
			continue;
		readable->statements = lappend(readable->statements, statement);
		qb_multimap_add(readable->by_shape, statement->key.shape, statement);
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
	qb_registry_keep_tables(registry, qb_listing_may_see_table);

	readable->registry = registry;
	load_statements(readable);
	return readable;
}

const char *
qb_readable_query(const QbReadable *readable, uint64 shape)
{
	const QbStatement *statement =
		qb_multimap_first(readable->by_shape, shape);

	return statement != NULL ? statement->query : NULL;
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
