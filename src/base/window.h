/*
 * window.h
 *	  The syntax and meaning of query_booster.maintenance_window.
 */
#ifndef QB_BASE_WINDOW_H
#define QB_BASE_WINDOW_H

#include "datatype/timestamp.h"
#include "nodes/bitmapset.h"

/* Parse a list of windows into minutes of the week, or say what is wrong. */
extern const char *qb_window_parse(const char *input, Bitmapset **minutes);

/* The first moment from when on that is not in minutes; perhaps infinity. */
extern TimestampTz qb_window_end(const Bitmapset *minutes, TimestampTz when);

#endif /* QB_BASE_WINDOW_H */
