/*
 * ordering_files.c
 *	  The new files of orderings whose outcome is not yet in the registry.
 *
 * A crash can come between a rewrite's commit and our record of it.  Each
 * rewrite gives its leaf a file with a new number, which the catalog shows if
 * and only if the rewrite committed.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "libpq/pqformat.h"
#include "miscadmin.h"

#include "base/compat.h"
#include "base/statefile.h"
#include "worker/ordering_files.h"

#define FILE_VERSION 1

typedef struct NewFile
{
	int ordering_id;
	Oid leaf;
	Oid number;
} NewFile;

static char *
file_name(void)
{
	return psprintf("%u.orderings", MyDatabaseId);
}

static List *
load(void)
{
	StringInfo contents = qb_statefile_read(file_name(), FILE_VERSION);
	List *files = NIL;

	while (contents != NULL && contents->cursor < contents->len)
	{
		NewFile *file = palloc(sizeof(NewFile));

		file->ordering_id = (int) pq_getmsgint(contents, 4);
		file->leaf = pq_getmsgint(contents, 4);
		file->number = pq_getmsgint(contents, 4);
		files = lappend(files, file);
	}
	return files;
}

static void
save(List *files, int elevel)
{
	StringInfoData contents;

	initStringInfo(&contents);
	foreach_ptr(NewFile, file, files)
	{
		pq_sendint32(&contents, file->ordering_id);
		pq_sendint32(&contents, file->leaf);
		pq_sendint32(&contents, file->number);
	}
	if (files == NIL)
		qb_statefile_remove(file_name());
	else
		qb_statefile_write(file_name(), FILE_VERSION, &contents, elevel);
}

/* InvalidOid if the leaf is gone. */
static Oid
file_number(Oid leaf)
{
	HeapTuple class = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(leaf));

	return HeapTupleIsValid(class)
			   ? ((Form_pg_class) GETSTRUCT(class))->relfilenode
			   : InvalidOid;
}

void
qb_ordering_files_note(int ordering_id, Oid leaf)
{
	NewFile file = {ordering_id, leaf, file_number(leaf)};

	save(lappend(load(), &file), ERROR);
}

List *
qb_ordering_files_committed(int ordering_id)
{
	List *leaves = NIL;

	foreach_ptr(NewFile, file, load())
		if (file->ordering_id == ordering_id &&
			file->number == file_number(file->leaf))
			leaves = lappend_oid(leaves, file->leaf);
	return leaves;
}

void
qb_ordering_files_forget(int ordering_id)
{
	List *files = load();
	List *others = NIL;

	foreach_ptr(NewFile, file, files)
		if (file->ordering_id != ordering_id)
			others = lappend(others, file);
	if (list_length(others) < list_length(files))
		save(others, LOG);
}
