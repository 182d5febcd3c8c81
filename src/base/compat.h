/*
 * compat.h
 *	  The server's version 18 interfaces, supplied for versions 15 to 17.
 *
 * Every test of the server's version lives here.
 */
#ifndef QB_BASE_COMPAT_H
#define QB_BASE_COMPAT_H

#include "nodes/pg_list.h"

#if PG_VERSION_NUM < 150000 || PG_VERSION_NUM >= 190000
#error "query_booster supports PostgreSQL 15 to 18"
#endif

/* 16 moved the varlena macros out of postgres.h. */
#if PG_VERSION_NUM >= 160000
#include "varatt.h"
#endif

/* 17 added list loops that declare their own element variable. */
#if PG_VERSION_NUM < 170000
#define QB_FOREACH(declaration, var, list, fetch)                             \
	for (declaration = 0, *var##__once = (void *) &var; var##__once != NULL;  \
		 var##__once = NULL)                                                  \
		for (ForEachState var##__state = {(list), 0};                         \
			 var##__state.i < list_length(var##__state.l) &&                  \
			 (var = fetch(var##__state.l, var##__state.i), true);             \
			 var##__state.i++)
#define foreach_ptr(type, var, list) QB_FOREACH(type *var, var, list, list_nth)
#define foreach_node(type, var, list) foreach_ptr(type, var, list)
#define foreach_oid(var, list) QB_FOREACH(Oid var, var, list, list_nth_oid)
#define foreach_int(var, list) QB_FOREACH(int var, var, list, list_nth_int)
#endif

#endif /* QB_BASE_COMPAT_H */
