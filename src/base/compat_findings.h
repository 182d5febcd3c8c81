/*
 * compat_findings.h
 *	  Version 18 query trees, for versions 15 to 17.
 */
#ifndef QB_BASE_COMPAT_FINDINGS_H
#define QB_BASE_COMPAT_FINDINGS_H

#include "optimizer/optimizer.h"

/* 18 keeps grouping expressions in a range table entry.  Put them back. */
static inline void
qb_query_inline_groups(Query *query)
{
#if PG_VERSION_NUM >= 180000
	if (!query->hasGroupRTE)
		return;
	query->targetList =
		(List *) flatten_group_exprs(NULL, query, (Node *) query->targetList);
	query->havingQual = flatten_group_exprs(NULL, query, query->havingQual);
	query->hasGroupRTE = false;
	if (((RangeTblEntry *) llast(query->rtable))->rtekind == RTE_GROUP)
		query->rtable = list_delete_last(query->rtable);
#endif
}

#endif /* QB_BASE_COMPAT_FINDINGS_H */
