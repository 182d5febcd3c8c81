/*
 * guard_internal.h
 *	  The guard's rules, which run before or after a user's statement.
 */
#ifndef QB_WORKER_GUARD_INTERNAL_H
#define QB_WORKER_GUARD_INTERNAL_H

#include "nodes/parsenodes.h"

/* guard_table.c */

/* The marks of our objects on the table's leaves. */
extern List *qb_guard_marks_under(Oid relid);

/* May the statement create an index, for a constraint? */
extern bool qb_guard_adds_constraint(const AlterTableStmt *statement);

/* These two return the marks of indexes that the statement may adopt. */
extern List *qb_guard_before_alter_table(AlterTableStmt *statement);
extern List *qb_guard_before_partitioned_index(const IndexStmt *statement);

extern void qb_guard_after_alter_table(const AlterTableStmt *statement);
extern void qb_guard_after_move_all(void);
extern void qb_guard_after_lock(const LockStmt *statement);

/* Those that the user did not ask for by name lose ours. */
extern void qb_guard_give_up_adopted(List *marks, bool was_named);

/* guard_like.c */

/* A CREATE TABLE in progress that copies indexes or statistics. */
typedef struct QbLike
{
	List *clauses;	/* TableLikeClause, until they have been looked into */
	List *unwanted; /* the subcommands to come that would copy ours */
} QbLike;

/* The statement's clauses of that kind. */
extern List *qb_guard_like_clauses(const Node *statement);

/* Would this subcommand of the statement copy an object of ours? */
extern bool qb_guard_like_skips(QbLike *like, Node *subcommand);

/* guard_depend.c */
extern void qb_guard_clear_column(Oid relid, AttrNumber column);
extern void qb_guard_before_drop(const DropStmt *statement);
extern void qb_guard_before_drop_owned(const DropOwnedStmt *statement);

/* Drop the optimization's objects on this leaf: both indexes of a pair. */
extern void qb_guard_drop_from_leaf(Oid leaf, int id);

#endif /* QB_WORKER_GUARD_INTERNAL_H */
