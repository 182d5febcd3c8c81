/*
 * scroll.h
 *	  Keeping a cursor able to move backward.
 */
#ifndef QB_STEER_SCROLL_H
#define QB_STEER_SCROLL_H

#include "nodes/parsenodes.h"

/* Must the plan of this query, at any level of a cursor, avoid bitmaps? */
extern bool qb_scroll_forbids_bitmaps(const Query *query, int cursor_options);

/* Would this cursor's plan end in a sort, unless an index spared it that? */
extern bool qb_scroll_relies_on_sort(const Query *query, int cursor_options);

#endif /* QB_STEER_SCROLL_H */
