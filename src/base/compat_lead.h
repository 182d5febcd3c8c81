#ifndef QB_BASE_COMPAT_LEAD_H
#define QB_BASE_COMPAT_LEAD_H

/* 18 describes a sort direction by comparison type, not by btree strategy. */
#if PG_VERSION_NUM >= 180000
#define qb_pathkey_is_descending(key) ((key)->pk_cmptype == COMPARE_GT)
#else
#define qb_pathkey_is_descending(key)                                         \
	((key)->pk_strategy == BTGreaterStrategyNumber)
#endif

#endif
