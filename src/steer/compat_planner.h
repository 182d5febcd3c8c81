/*
 * compat_planner.h
 *	  What differs between the server's versions, for steering.
 */
#ifndef QB_STEER_COMPAT_PLANNER_H
#define QB_STEER_COMPAT_PLANNER_H

/* Since 18 pg_trgm folds case by the default collation, not by LC_CTYPE. */
#define QB_TRIGRAMS_FOLD_BY_COLLATION (PG_VERSION_NUM >= 180000)

#endif /* QB_STEER_COMPAT_PLANNER_H */
