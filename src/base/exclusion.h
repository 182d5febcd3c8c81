/*
 * exclusion.h
 *	  The syntax and meaning of query_booster.exclude.
 */
#ifndef QB_BASE_EXCLUSION_H
#define QB_BASE_EXCLUSION_H

#include "nodes/pg_list.h"

/* Parse a list of name patterns, or return what is wrong with it. */
extern const char *qb_exclusion_parse(const char *input, List **exclusions);

/* Does one of them name this very relation, or its schema? */
extern bool qb_exclusion_matches(List *exclusions, Oid relid);

#endif /* QB_BASE_EXCLUSION_H */
