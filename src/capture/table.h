/*
 * table.h
 *	  Facts about a table that a statement has open.
 */
#ifndef QB_CAPTURE_TABLE_H
#define QB_CAPTURE_TABLE_H

#include "utils/rel.h"

/* Neither the system's nor temporary. */
extern bool qb_captured_table_is_users(Relation table);

extern Oid qb_captured_table_root(Relation table);

/* The same without a look-up, or InvalidOid if that takes one. */
extern Oid qb_captured_table_known_root(Relation table);

/* The number in root of one of the table's columns, or 0. */
extern AttrNumber qb_captured_table_column(Relation table, Oid root,
										   int attnum);

/* The catalog's estimate of the rows in root and all its partitions. */
extern double qb_captured_table_rows(Relation table, Oid root);

#endif /* QB_CAPTURE_TABLE_H */
