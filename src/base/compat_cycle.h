/*
 * compat_cycle.h
 *	  Fields of a table's statistics that changed their names.
 */
#ifndef QB_BASE_COMPAT_CYCLE_H
#define QB_BASE_COMPAT_CYCLE_H

/* 16 named them after the columns of pg_stat_all_tables. */
#if PG_VERSION_NUM < 160000
#define QB_CHANGES_SINCE_ANALYZE(entry) ((entry)->changes_since_analyze)
#else
#define QB_CHANGES_SINCE_ANALYZE(entry) ((entry)->mod_since_analyze)
#endif

#endif /* QB_BASE_COMPAT_CYCLE_H */
