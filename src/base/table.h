/*
 * table.h
 *	  Facts about users' tables.  None of these raises for a dropped table.
 */
#ifndef QB_BASE_TABLE_H
#define QB_BASE_TABLE_H

#include "nodes/pg_list.h"

/* The topmost table of which relid is a partition, or else relid itself. */
extern Oid qb_table_root(Oid relid);

/*
 * The OIDs of the heaps that hold the table's rows: its leaf partitions, or
 * itself.  An inheritance child is a table of its own.  Takes no lock.
 */
extern List *qb_table_leaves(Oid relid);

/* The OIDs of the relation's indexes, in any state.  Takes no lock. */
extern List *qb_table_indexes(Oid relid);

/* A heap, its TOAST table, and the indexes of both.  Takes no lock. */
extern List *qb_table_parts(Oid leaf);

/* The quoted, schema-qualified name, or NULL if the table is gone. */
extern char *qb_table_name(Oid relid);
extern Oid qb_table_owner(Oid relid);

/* Size on disk of one heap or index.  Takes no lock. */
extern int64 qb_table_file_bytes(Oid relid);

/* One heap's rows by the catalog's figure, or 0 if it has none. */
extern double qb_table_catalog_rows(Oid relid);

/* Size on disk of the leaves' heaps. */
extern int64 qb_table_bytes(Oid relid);

/* Size of all users' tables in this database, by the catalog's figures. */
extern int64 qb_table_database_bytes(void);

/*
 * Why we never change this relation (a view, foreign, temporary, system or
 * extension's table, another access method, excluded), or NULL if we may.
 */
extern const char *qb_table_refusal(Oid relid);

#endif /* QB_BASE_TABLE_H */
