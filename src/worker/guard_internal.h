/*
 * guard_internal.h
 *	  The guard's rules, which run before or after a user's statement.
 */
#ifndef QB_WORKER_GUARD_INTERNAL_H
#define QB_WORKER_GUARD_INTERNAL_H

#include "nodes/parsenodes.h"

/* guard_table.c */

/* These two return the marks of indexes that the statement may adopt. */
extern List *qb_guard_before_alter_table(AlterTableStmt *statement);
extern List *qb_guard_before_partitioned_index(const IndexStmt *statement);

extern void qb_guard_after_alter_table(const AlterTableStmt *statement);
extern void qb_guard_give_up_adopted(List *marks);
extern void qb_guard_after_move_all(void);

/* guard_depend.c */
extern void qb_guard_clear_column(Oid relid, AttrNumber column);
extern void qb_guard_before_drop(const DropStmt *statement);
extern void qb_guard_before_drop_owned(const DropOwnedStmt *statement);

/* Drop the optimization's objects on this leaf: both indexes of a pair. */
extern void qb_guard_drop_from_leaf(Oid leaf, int id);

#endif /* QB_WORKER_GUARD_INTERNAL_H */
