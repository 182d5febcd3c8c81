/*
 * reorder.h
 *	  Rewriting a table in a new order while it is being read.
 */
#ifndef QB_BUILD_REORDER_H
#define QB_BUILD_REORDER_H

#include "nodes/pg_list.h"

typedef enum QbReorderResult
{
	QB_REORDER_DONE,
	QB_REORDER_REJECTED, /* the judge said no */
	QB_REORDER_BUSY,	 /* try again later */
	QB_REORDER_IN_DOUBT, /* likewise, but blocking others would not help */
	QB_REORDER_REFUSED	 /* this table cannot be reordered */
} QbReorderResult;

/*
 * Both run inside the rewriting transaction, under one snapshot.  before sees
 * the old order.  approve sees the new one, with fresh statistics and
 * visibility map, while everyone else still sees the old.  Either returns
 * false to end it.
 */
typedef struct QbReorderJudge
{
	bool (*before)(Oid leaf, void *arg);
	bool (*approve)(Oid leaf, void *arg);
	void *arg;
} QbReorderJudge;

/*
 * Put one leaf in the order of definition, such as "(a, b)"; no index on those
 * columns is needed.  With may_block, a table that turns out to be busy is
 * rewritten again while everyone waits.  Called outside any transaction.
 * Unless it is done, *reason says why.
 *
 * If it raises, as it does when cancelled, the table is unchanged.  A cancel
 * that comes after the commit is left pending.
 */
extern QbReorderResult qb_reorder_leaf(Oid leaf, const char *definition,
									   bool may_block,
									   const QbReorderJudge *judge,
									   char **reason);

/* Why this leaf cannot be reordered at all, or NULL.  Needs a transaction. */
extern const char *qb_reorder_refusal(Oid leaf);

/*
 * A doubt about giving the leaf this order that will last until someone
 * changes an index or a standby, or NULL.  Needs a transaction.
 */
extern const char *qb_reorder_doubt(Oid leaf, const char *definition);

/* Could a standby read this table?  Needs a transaction. */
extern bool qb_reorder_is_on_standbys(Oid relid);

/* The columns (IndexElem) of an ordering's definition. */
extern List *qb_reorder_columns(const char *definition);

/* Remove the files of a rewrite that crashed.  Outside any transaction. */
extern void qb_reorder_sweep(void);

/* Call while being preloaded. */
extern void qb_reorder_init(void);

#endif /* QB_BUILD_REORDER_H */
