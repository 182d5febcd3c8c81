/*
 * table_cache.h
 *	  This backend's copy of each table's marks, plan rules and orderings.
 *
 * The lists belong to the cache.  They last until the next catalog access or
 * lock acquisition, either of which may process an invalidation.
 */
#ifndef QB_STEER_TABLE_CACHE_H
#define QB_STEER_TABLE_CACHE_H

#include "nodes/pg_list.h"

extern void qb_table_cache_init(void);

/* The marks (QbMark) of our objects on this very relation. */
extern List *qb_table_cache_marks(Oid relid);

/* The plan rules (QbPlanRule) anchored on the relation's root. */
extern List *qb_table_cache_rules(Oid relid);

/* Has the relation's root an active ordering? */
extern bool qb_table_cache_is_ordered(Oid relid);

#endif /* QB_STEER_TABLE_CACHE_H */
