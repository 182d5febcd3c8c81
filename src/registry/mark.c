/*
 * mark.c
 *	  The comments that make indexes and statistics objects ours.
 *
 * Marks are read from the catalogs alone, so that reading waits for nobody.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/transam.h"
#include "catalog/pg_class.h"
#include "catalog/pg_description.h"
#include "catalog/pg_index.h"
#include "catalog/pg_statistic_ext.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "base/compat.h"
#include "base/table.h"
#include "registry/mark.h"
#include "registry/verdict.h"

/* Room for a shield against every statement that the store can hold. */
#define MAX_MARK_BYTES (1024 * 1024)

typedef enum Standing
{
	STANDING_FOREIGN,
	STANDING_MARKABLE,
	STANDING_ADOPTED /* named like ours, but the user has built on it */
} Standing;

/* Where to find a table's objects of one class. */
typedef struct ObjectCatalog
{
	Oid classid;
	Oid catalog;
	Oid by_table; /* its index on table_column */
	AttrNumber table_column;
	AttrNumber object_column;
} ObjectCatalog;

static const ObjectCatalog indexes = {
	RelationRelationId, IndexRelationId, IndexIndrelidIndexId,
	Anum_pg_index_indrelid, Anum_pg_index_indexrelid};
static const ObjectCatalog statistics_objects = {
	StatisticExtRelationId, StatisticExtRelationId, StatisticExtRelidIndexId,
	Anum_pg_statistic_ext_stxrelid, Anum_pg_statistic_ext_oid};

char *
qb_mark_format(const QbOptimization *optimization, bool is_overflow)
{
	QbMark verdict = qb_verdict_of(optimization);
	StringInfoData text;

	verdict.is_overflow = is_overflow;
	initStringInfo(&text);
	appendStringInfoString(&text, QB_VERDICT_THIS_VERSION);
	qb_verdict_append(&text, &verdict);
	return text.data;
}

static bool
parse_mark(const char *comment, QbMark *mark)
{
	QbReader reader = {comment, false};

	if (!qb_verdict_take(&reader, QB_VERDICT_THIS_VERSION))
		return false;
	qb_verdict_read(&reader, mark);
	return !reader.failed && *reader.next == '\0';
}

bool
qb_mark_is_mark(const char *comment)
{
	QbMark mark;

	return parse_mark(comment, &mark);
}

static bool
has_our_prefix(const NameData *name)
{
	return strncmp(NameStr(*name), QB_NAME_PREFIX, strlen(QB_NAME_PREFIX)) ==
		   0;
}

static Standing
inspect_index(QbMark *mark)
{
	Datum oid = ObjectIdGetDatum(mark->object.objectId);
	HeapTuple tuple = SearchSysCache1(RELOID, oid);
	Form_pg_class class;
	Form_pg_index index;
	bool markable;
	bool adopted;

	if (!HeapTupleIsValid(tuple))
		return STANDING_FOREIGN;
	class = (Form_pg_class) GETSTRUCT(tuple);
	markable = class->relkind == RELKIND_INDEX &&
			   class->relpersistence != RELPERSISTENCE_TEMP &&
			   has_our_prefix(&class->relname);
	adopted = class->relispartition;
	ReleaseSysCache(tuple);

	tuple = markable ? SearchSysCache1(INDEXRELID, oid) : NULL;
	if (!HeapTupleIsValid(tuple))
		return STANDING_FOREIGN;
	index = (Form_pg_index) GETSTRUCT(tuple);
	mark->leaf = index->indrelid;
	mark->is_valid = index->indisvalid;
	markable = !index->indisunique && !index->indisexclusion;
	ReleaseSysCache(tuple);

	if (!markable)
		return STANDING_FOREIGN;
	return adopted ? STANDING_ADOPTED : STANDING_MARKABLE;
}

static Standing
inspect_statistics(QbMark *mark)
{
	HeapTuple tuple =
		SearchSysCache1(STATEXTOID, ObjectIdGetDatum(mark->object.objectId));
	Form_pg_statistic_ext statistics;
	bool markable;

	if (!HeapTupleIsValid(tuple))
		return STANDING_FOREIGN;
	statistics = (Form_pg_statistic_ext) GETSTRUCT(tuple);
	markable = has_our_prefix(&statistics->stxname);
	mark->leaf = statistics->stxrelid;
	mark->is_valid = true;
	ReleaseSysCache(tuple);

	return markable ? STANDING_MARKABLE : STANDING_FOREIGN;
}

/* Fill in what the catalogs say about mark->object. */
static Standing
inspect_object(QbMark *mark)
{
	if (mark->object.classId == RelationRelationId)
		return inspect_index(mark);
	if (mark->object.classId == StatisticExtRelationId)
		return inspect_statistics(mark);
	return STANDING_FOREIGN;
}

/* Fill in the mark from a row of pg_description, if that holds one. */
static bool
parse_comment(Relation catalog, HeapTuple tuple, QbMark *mark)
{
	Form_pg_description comment = (Form_pg_description) GETSTRUCT(tuple);
	bool isnull;
	Datum datum = heap_getattr(tuple, Anum_pg_description_description,
							   RelationGetDescr(catalog), &isnull);
	char *string;
	bool parsed;

	if (comment->objsubid != 0 || toast_raw_datum_size(datum) > MAX_MARK_BYTES)
		return false;

	string = TextDatumGetCString(datum);
	parsed =
		parse_mark(string, mark) && (comment->classoid == RelationRelationId
										 ? QB_KIND_IS_INDEX(mark->kind)
										 : mark->kind == QB_KIND_STATISTICS);
	pfree(string);

	ObjectAddressSet(mark->object, comment->classoid, comment->objoid);
	return parsed;
}

/* The marks on objects of this standing whose OIDs are from first to last. */
static List *
scan_comments(Oid first, Oid last, Standing standing)
{
	Relation catalog = table_open(DescriptionRelationId, AccessShareLock);
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple tuple;
	List *marks = NIL;

	ScanKeyInit(&keys[0], Anum_pg_description_objoid,
				BTGreaterEqualStrategyNumber, F_OIDGE,
				ObjectIdGetDatum(first));
	ScanKeyInit(&keys[1], Anum_pg_description_objoid,
				BTLessEqualStrategyNumber, F_OIDLE, ObjectIdGetDatum(last));
	scan = systable_beginscan(catalog, DescriptionObjIndexId, true, NULL,
							  lengthof(keys), keys);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		QbMark mark = {0};

		if (parse_comment(catalog, tuple, &mark) &&
			inspect_object(&mark) == standing)
			marks = lappend(marks,
							memcpy(palloc(sizeof(mark)), &mark, sizeof(mark)));
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);

	return marks;
}

QbMark *
qb_mark_read(Oid classid, Oid objectid)
{
	QbMark probe = {.object = {classid, objectid, 0}};

	if (inspect_object(&probe) != STANDING_MARKABLE)
		return NULL;

	foreach_ptr(QbMark, mark,
				scan_comments(objectid, objectid, STANDING_MARKABLE))
	{
		if (mark->object.classId == classid)
			return mark;
	}
	return NULL;
}

static List *
append_marks(List *marks, Oid leaf, const ObjectCatalog *objects)
{
	Relation catalog = table_open(objects->catalog, AccessShareLock);
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&key, objects->table_column, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(leaf));
	scan = systable_beginscan(catalog, objects->by_table, true, NULL, 1, &key);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		bool isnull;
		Datum object = heap_getattr(tuple, objects->object_column,
									RelationGetDescr(catalog), &isnull);
		QbMark *mark =
			qb_mark_read(objects->classid, DatumGetObjectId(object));

		if (mark != NULL)
			marks = lappend(marks, mark);
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);

	return marks;
}

List *
qb_mark_list(Oid leaf)
{
	return append_marks(append_marks(NIL, leaf, &indexes), leaf,
						&statistics_objects);
}

List *
qb_mark_list_all(void)
{
	return scan_comments(FirstNormalObjectId, OID_MAX, STANDING_MARKABLE);
}

List *
qb_mark_list_for(const QbOptimization *optimization)
{
	const ObjectCatalog *objects =
		QB_KIND_IS_INDEX(optimization->kind) ? &indexes : &statistics_objects;
	List *marks = NIL;

	if (!QB_KIND_HAS_OBJECTS(optimization->kind))
		return NIL;

	/* A partitioned table can have statistics of its own. */
	foreach_oid(table,
				list_append_unique_oid(qb_table_leaves(optimization->relid),
									   optimization->relid))
	{
		foreach_ptr(QbMark, mark, append_marks(NIL, table, objects))
		{
			if (mark->id == optimization->id ||
				mark->id == optimization->marked_id)
				marks = lappend(marks, mark);
		}
	}
	return marks;
}

int64
qb_mark_list_bytes(List *marks)
{
	int64 bytes = 0;

	foreach_ptr(QbMark, mark, marks)
	{
		if (QB_KIND_IS_INDEX(mark->kind))
			bytes += qb_table_file_bytes(mark->object.objectId);
	}
	return bytes;
}

int64
qb_mark_bytes(const QbOptimization *optimization)
{
	return qb_mark_list_bytes(qb_mark_list_for(optimization));
}

/*
 * Take the lock that COMMENT takes, lest a user's COMMENT or DROP fail on our
 * update.  It is on the object alone, so not even VACUUM conflicts with it.
 */
static void
lock_object(const ObjectAddress *object)
{
	if (object->classId == RelationRelationId)
		LockRelationOid(object->objectId, ShareUpdateExclusiveLock);
	else
		LockDatabaseObject(object->classId, object->objectId, 0,
						   ShareUpdateExclusiveLock);
}

/* Is it a hidden copy that a rebuild has left beside the one in use? */
static bool
is_spare(const QbMark *mark, List *marks)
{
	if (mark->state == QB_STATE_ACTIVE)
		return false;
	foreach_ptr(QbMark, other, marks)
	{
		if (other->leaf == mark->leaf && other->state == QB_STATE_ACTIVE &&
			other->is_valid && other->is_overflow == mark->is_overflow)
			return true;
	}
	return false;
}

List *
qb_mark_rewrite(const QbOptimization *optimization)
{
	List *marks = qb_mark_list_for(optimization);

	foreach_ptr(QbMark, mark, marks)
	{
		const ObjectAddress *object = &mark->object;
		bool hand_over =
			optimization->state == QB_STATE_KEPT && mark->is_valid;

		if (optimization->state == QB_STATE_ACTIVE && is_spare(mark, marks))
			continue;
		lock_object(object);
		if (qb_mark_read(object->classId, object->objectId) == NULL)
			continue;

		qb_verdict_invalidate(mark->leaf);
		qb_verdict_invalidate(optimization->relid);
		qb_verdict_store(
			object->classId, object->objectId,
			hand_over ? NULL
					  : qb_mark_format(optimization, mark->is_overflow));
	}
	return marks;
}

/* Otherwise, detaching the partition would make the index ours again. */
void
qb_mark_release_adopted(void)
{
	foreach_ptr(QbMark, mark,
				scan_comments(FirstNormalObjectId, OID_MAX, STANDING_ADOPTED))
	{
		Oid index = mark->object.objectId;

		lock_object(&mark->object);
		if (scan_comments(index, index, STANDING_ADOPTED) != NIL)
			qb_verdict_store(RelationRelationId, index, NULL);
	}
}
