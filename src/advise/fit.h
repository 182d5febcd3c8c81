/*
 * fit.h
 *	  Proof, from types alone, that an index accepts every possible row.
 *
 * Expressions are planner trees, with constants folded, of any varno.
 */
#ifndef QB_ADVISE_FIT_H
#define QB_ADVISE_FIT_H

#include "nodes/parsenodes.h"

#define QB_UNBOUNDED (-1)

/*
 * Is this a column, or an immutable expression from the allow-list, which
 * cannot raise whatever its columns hold?  Also for a predicate's conditions.
 */
extern bool qb_fit_expression_is_safe(Node *expression);

/* The most bytes that its value can take, or QB_UNBOUNDED. */
extern int qb_fit_max_width(Node *expression);

/*
 * Make a btree on these safe expressions (keys and INCLUDE columns) fit, given
 * the conditions of its predicate.  Returns false if that cannot be done.
 * Otherwise *guards gets those to add, if any: each is
 * COALESCE(octet_length(x), 0) <= n, where x is the value or its cast to text.
 */
extern bool qb_fit_btree(List *expressions, List *conditions, List **guards);

/* Can one column of a hash, BRIN or GIN index take every value? */
extern bool qb_fit_opclass(Oid opclass, Node *expression);

/*
 * The last check before a build, with the table locked, on a statement that
 * has been through transformIndexStmt().  Returns why it is unsafe, or NULL.
 */
extern const char *qb_fit_check_index(Oid relid, const IndexStmt *statement);

/* The same for an expression fresh from the parser: folded, or NULL. */
extern Node *qb_fit_fold_if_safe(Node *expression);

/* Does the predicate hold any constant, other than in its length guards? */
extern bool qb_fit_holds_constants(Node *predicate);

/*
 * Would this safe expression, as a key that everyone can read in the catalog,
 * give away a value from a statement?
 */
extern bool qb_fit_shows_values(Node *expression);

/*
 * The same for a safe predicate on the table.  It may also compare a column
 * with values that the catalog shows anyway, and have guards.
 */
extern bool qb_fit_predicate_shows_values(Oid relid, Node *predicate);

#endif /* QB_ADVISE_FIT_H */
