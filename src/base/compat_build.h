/*
 * compat_build.h
 *	  Version 18 interfaces for building indexes, supplied for 15 to 17.
 */
#ifndef QB_BASE_COMPAT_BUILD_H
#define QB_BASE_COMPAT_BUILD_H

#include "commands/defrem.h"

/* 18 stopped taking the page size from a page. */
#if PG_VERSION_NUM >= 180000
#define QB_BTREE_MAX_ITEM_SIZE BTMaxItemSize
#else
#define QB_BTREE_MAX_ITEM_SIZE                                                \
	BTMaxItemSize((Page) & (PageHeaderData){.pd_pagesize_version = BLCKSZ})
#endif

/* Since 16 a subscriber finds rows by any index, even one not yet valid. */
#define QB_SUBSCRIBER_USES_ANY_INDEX (PG_VERSION_NUM >= 160000)

/* 16 added the count of partitions. */
#if PG_VERSION_NUM < 160000
#define DefineIndex(table, stmt, index, parent, constraint, parts, ...)       \
	DefineIndex(table, stmt, index, parent, constraint, __VA_ARGS__)
#endif

#endif /* QB_BASE_COMPAT_BUILD_H */
