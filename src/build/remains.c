/*
 * remains.c
 *	  What a user's interrupted REINDEX CONCURRENTLY leaves of our indexes.
 *
 * It builds a copy named after the index, and then exchanges the two, comment
 * and all.  Whichever is invalid when it stops has no mark.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_class.h"
#include "commands/comment.h"
#include "mb/pg_wchar.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"

#include "base/compat.h"
#include "base/table.h"
#include "build/object.h"
#include "build/remains.h"
#include "registry/key_wrapper.h"
#include "registry/verdict.h"

/* The server clips the original's name to make room for the suffix. */
static bool
is_named_after(const char *name, const char *original)
{
	const char *suffix = strrchr(name, '_');
	size_t stem;

	if (suffix == NULL || (strncmp(suffix, "_ccnew", strlen("_ccnew")) != 0 &&
						   strncmp(suffix, "_ccold", strlen("_ccold")) != 0))
		return false;
	stem = suffix - name;
	return strncmp(name, original, stem) == 0 &&
		   (original[stem] == '\0' ||
			strlen(name) >= NAMEDATALEN - MAX_MULTIBYTE_CHAR_LEN);
}

/* The mark of the index that this is the remains of, or NULL. */
static const QbMark *
find_original(Oid index, Oid leaf)
{
	QbMark probe = {.object = {RelationRelationId, index, 0}};
	const char *name = get_rel_name(index);

	if (name == NULL || qb_object_stage(&probe, NULL) == QB_INDEX_VALID ||
		!qb_key_wrapper_is_on(index) ||
		GetComment(index, RelationRelationId, 0) != NULL)
		return NULL;

	foreach_ptr(QbMark, mark, qb_mark_list(leaf))
	{
		const char *original = qb_object_is_index(mark)
								   ? get_rel_name(mark->object.objectId)
								   : NULL;

		if (original != NULL && is_named_after(name, original))
			return mark;
	}
	return NULL;
}

void
qb_remains_mark(Oid leaf)
{
	foreach_oid(index, qb_table_indexes(leaf))
	{
		const QbMark *original;

		/* The REINDEX holds that lock from start to end. */
		if (find_original(index, leaf) == NULL ||
			!ConditionalLockRelationOid(leaf, ShareUpdateExclusiveLock) ||
			!ConditionalLockRelationOid(index, ShareUpdateExclusiveLock) ||
			(original = find_original(index, leaf)) == NULL)
			continue;

		qb_verdict_store(
			RelationRelationId, index,
			GetComment(original->object.objectId, RelationRelationId, 0));
		CommandCounterIncrement();
	}
}
