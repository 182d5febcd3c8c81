/*
 * multimap.h
 *	  Lists of pointers, found by a number.
 */
#ifndef QB_BASE_MULTIMAP_H
#define QB_BASE_MULTIMAP_H

#include "nodes/pg_list.h"

typedef struct QbMultimap QbMultimap;

/* It and its lists live in the current memory context. */
extern QbMultimap *qb_multimap_create(void);

/* Append item to the key's list, unless that ends with it already. */
extern void qb_multimap_add(QbMultimap *map, uint64 key, void *item);
extern void qb_multimap_remove(QbMultimap *map, uint64 key, void *item);

/* The map's own list, which a later change to that key invalidates. */
extern List *qb_multimap_get(const QbMultimap *map, uint64 key);

/* The first item of that list, or NULL. */
extern void *qb_multimap_first(const QbMultimap *map, uint64 key);

#endif /* QB_BASE_MULTIMAP_H */
