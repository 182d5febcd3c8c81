/*
 * variables.h
 *	  Turning a function's statement into one that runs by itself.
 */
#ifndef QB_CAPTURE_VARIABLES_H
#define QB_CAPTURE_VARIABLES_H

#include "executor/execdesc.h"
#include "parser/parse_node.h"

/* Remember where a just analyzed statement of a function names variables. */
extern void qb_variables_note(const ParseState *parse, Query *query);

/*
 * The statement with $n for each variable, or NULL if it was not noted.
 * *param_ids receives the query's parameter number for $1, $2, ...
 */
extern char *qb_variables_rewrite(const QueryDesc *query, List **param_ids);

/* A parameter's value, or one with no type if it is not in use. */
extern ParamExternData qb_variables_fetch(ParamListInfo params, int id);

#endif /* QB_CAPTURE_VARIABLES_H */
