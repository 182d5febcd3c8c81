/*
 * group.h
 *	  Splitting a workload into parts that can be advised one at a time.
 */
#ifndef QB_ADVISE_GROUP_H
#define QB_ADVISE_GROUP_H

#include "workload/statement.h"

/* Tables that are joined to one another, and the statements on them. */
typedef struct QbGroup
{
	List *tables;	  /* OIDs */
	List *statements; /* QbStatement, most total time first */
} QbGroup;

/* The groups (QbGroup), in order of their costliest statement. */
extern List *qb_group_statements(List *statements);

#endif /* QB_ADVISE_GROUP_H */
