/*
 * compat_capture.h
 *	  Version differences that capture meets.
 */
#ifndef QB_BASE_COMPAT_CAPTURE_H
#define QB_BASE_COMPAT_CAPTURE_H

/* 18 took execute_once out of ExecutorRun. */
#if PG_VERSION_NUM >= 180000
#define QB_EXECUTOR_RUN_PARAMS                                                \
	QueryDesc *query, ScanDirection direction, uint64 count
#define QB_EXECUTOR_RUN_ARGS query, direction, count
#else
#define QB_EXECUTOR_RUN_PARAMS                                                \
	QueryDesc *query, ScanDirection direction, uint64 count, bool execute_once
#define QB_EXECUTOR_RUN_ARGS query, direction, count, execute_once
#endif

/* 16 made the right to SET ROLE separate from membership. */
#if PG_VERSION_NUM < 160000
#define member_can_set_role is_member_of_role
#endif

#endif /* QB_BASE_COMPAT_CAPTURE_H */
