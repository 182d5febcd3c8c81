/*
 * compat_replay.h
 *	  Version 18 parser and executor interfaces, for versions 15 to 17.
 */
#ifndef QB_BASE_COMPAT_REPLAY_H
#define QB_BASE_COMPAT_REPLAY_H

#include "executor/executor.h"
#include "nodes/parsenodes.h"

#include "base/compat.h"

/* 18 dropped ExecutorRun()'s last argument and wrapped RETURNING in a node. */
#if PG_VERSION_NUM < 180000
#define ExecutorRun(run, direction, count)                                    \
	ExecutorRun(run, direction, count, true)
#define QB_RETURNING_LIST(statement) ((statement)->returningList)
#else
#define QB_RETURNING_LIST(statement)                                          \
	((statement)->returningClause ? (statement)->returningClause->exprs : NIL)
#endif

/* 17 gave MERGE a RETURNING list and WHEN NOT MATCHED BY SOURCE. */
#if PG_VERSION_NUM < 170000
#define QB_MERGE_RETURNING_LIST(statement) NIL
#define QB_MERGE_WHEN_SOURCE_MISSING(when) false
#else
#define QB_MERGE_RETURNING_LIST(statement) QB_RETURNING_LIST(statement)
#define QB_MERGE_WHEN_SOURCE_MISSING(when)                                    \
	((when)->matchKind == MERGE_WHEN_NOT_MATCHED_BY_SOURCE)
#endif

/* 16 added the SQL/JSON constructors, and 17 its query functions. */
#if PG_VERSION_NUM < 160000
#define QB_IS_SQL_JSON(node) false
#elif PG_VERSION_NUM < 170000
#define QB_IS_SQL_JSON(node) IsA(node, JsonConstructorExpr)
#else
#define QB_IS_SQL_JSON(node)                                                  \
	(IsA(node, JsonConstructorExpr) || IsA(node, JsonExpr))
#endif

/* 16 moved the permissions that a query needs out of its range table. */
#if PG_VERSION_NUM < 160000
#define RTEPermissionInfo RangeTblEntry
#define QB_QUERY_PERMISSIONS(query) ((query)->rtable)
#define ExecCheckPermissions(rtable, permissions, report)                     \
	ExecCheckRTPerms(rtable, report)
#else
#define QB_QUERY_PERMISSIONS(query) ((query)->rteperminfos)
#endif

#endif /* QB_BASE_COMPAT_REPLAY_H */
