/*
 * finding_rewrite.h
 *	  Building another form of a statement, and proving it by replay.
 *
 * The trees made here are good only for turning into text.
 */
#ifndef QB_ADVISE_FINDING_REWRITE_H
#define QB_ADVISE_FINDING_REWRITE_H

#include "advise/finding_kind.h"

/*
 * A copy of the query with its parameters' values filled in, or NULL if the
 * statement does more than return rows.
 */
extern Query *qb_rewrite_begin(const QbReplay *replay);

/* Is it one SELECT of plain tables, with subqueries only in its WHERE? */
extern bool qb_rewrite_is_plain(const Query *query);

/* Move a plain query's ON clauses to its WHERE.  False for an outer join. */
extern bool qb_rewrite_flatten_joins(Query *query);

/* The conditions that the WHERE clause ANDs together. */
extern List *qb_rewrite_conditions(const Query *query);
extern void qb_rewrite_set_conditions(Query *query, List *conditions);

/* "left symbol right", where right reads no column. */
typedef struct QbTest
{
	Node *left;
	const char *symbol;
	Node *right;
} QbTest;

/* False if the condition is not such a comparison, either way round. */
extern bool qb_rewrite_as_test(Node *condition, QbTest *test);

/* For date_trunc() or a cast to date, the column and unit; or else NULL. */
extern Var *qb_rewrite_truncated_column(Node *expression, char **unit);

extern Node *qb_rewrite_operator(const char *name, Node *left, Node *right);
extern Node *qb_rewrite_function(const char *name, List *args);
extern Node *qb_rewrite_literal(Oid type, const char *value);

/* A bare SELECT of outputs from the query's tables, with unique names. */
extern Query *qb_rewrite_select(const Query *query, List *outputs);

/* An entry that reads select's columns from a relation of this name. */
extern RangeTblEntry *qb_rewrite_reference(const char *name,
										   const Query *select);

/* The column of that entry for one of outputs, or NULL if it is not one. */
extern Node *qb_rewrite_column(int varno, List *outputs, Node *expression);

/* Text that means the same under any search path. */
extern char *qb_rewrite_deparse(Query *query);

/* Does sql return the very rows that the traced statement does, in order? */
extern bool qb_rewrite_is_equivalent(const QbTrace *trace, const char *sql);

/* If sql is that, and faster, make it the finding's and return true. */
extern bool qb_rewrite_offer(const QbTrace *trace, QbFinding *finding,
							 const char *sql);

#endif /* QB_ADVISE_FINDING_REWRITE_H */
