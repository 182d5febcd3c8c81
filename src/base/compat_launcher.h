/*
 * compat_launcher.h
 *	  Version 18 interfaces that the launcher and its workers need.
 */
#ifndef QB_BASE_COMPAT_LAUNCHER_H
#define QB_BASE_COMPAT_LAUNCHER_H

#include "storage/proc.h"
#include "utils/guc_tables.h"

#include "base/compat.h"

/* 16 made get_guc_variables() return the count. */
#if PG_VERSION_NUM < 160000
#define get_guc_variables(count)                                              \
	(*(count) = GetNumConfigOptions(), (get_guc_variables) ())
#endif

/* 16 turned the lock manager's queues into dlists, of the same layout. */
#if PG_VERSION_NUM < 160000
#define QB_PROC_LOCKS(proc, partition)                                        \
	((dlist_head *) &(proc)->myProcLocks[partition])
#define QB_PROCLOCK_OF(node)                                                  \
	((PROCLOCK *) ((char *) (node) -offsetof(PROCLOCK, procLink)))
#else
#define QB_PROC_LOCKS(proc, partition) (&(proc)->myProcLocks[partition])
#define QB_PROCLOCK_OF(node) dlist_container(PROCLOCK, procLink, node)
#endif

/* 17 named the protocol's message types. */
#if PG_VERSION_NUM < 170000
#define PqMsg_ErrorResponse 'E'
#define PqMsg_NoticeResponse 'N'
#else
#include "libpq/protocol.h"
#endif

#endif /* QB_BASE_COMPAT_LAUNCHER_H */
