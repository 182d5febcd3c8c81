/*
 * key_wrapper.h
 *	  Spelling an index's first key so that no schema tool takes it for the
 *	  user's.
 *
 * Rails, Django and Alembic recognize an index by its columns or by the text
 * of its expressions.  So ours has its first key inside an expression that
 * does nothing: (ROW(a)).f1 for a column, CASE WHEN true THEN ... END for
 * anything else.  The server folds that away whenever it reads the index, even
 * without our library.  Definitions in the registry stay plain.
 */
#ifndef QB_REGISTRY_KEY_WRAPPER_H
#define QB_REGISTRY_KEY_WRAPPER_H

#include "nodes/parsenodes.h"
#include "nodes/pathnodes.h"
#include "utils/relcache.h"

/* For a statement on the leaf that has been through transformIndexStmt(). */
extern void qb_key_wrapper_apply(Oid leaf, IndexStmt *statement);

/*
 * For the worker: say whether ANALYZE is to sample a wrapped column.  Only a
 * planner without our library reads those statistics, and pg_stats would show
 * them whatever the table's row-level security.
 */
extern void qb_key_wrapper_set_sampled(Oid index, bool sampled);

/* Does the index have a wrapper?  Takes no lock. */
extern bool qb_key_wrapper_is_on(Oid index);

/* The table's column at this position, from 0; or 0 for a real expression. */
extern AttrNumber qb_key_wrapper_column(Relation index, int position);

/* Take the wrapper out of what pg_get_indexdef() has just said. */
extern char *qb_key_wrapper_strip(Oid index, char *definition);

/*
 * Show the planner a wrapped column as a plain one, which it can return from
 * an index-only scan and has statistics for.  This goes by the form alone, so
 * it also holds for an index that was handed over.
 */
extern void qb_key_wrapper_unwrap(RelOptInfo *rel);

#endif /* QB_REGISTRY_KEY_WRAPPER_H */
