/*
 * as_select.h
 *	  Turning a statement into the SELECT that does its reading.
 */
#ifndef QB_REPLAY_AS_SELECT_H
#define QB_REPLAY_AS_SELECT_H

#include "nodes/parsenodes.h"

typedef struct QbSelect
{
	SelectStmt *select;		/* NULL if the statement has none */
	List *parameter_types;	/* TypeName, from PREPARE */
	bool is_write;			/* the statement, or one in its WITH */
	const char *cannot_run; /* why its rows are not the statement's, or NULL */
} QbSelect;

/* statement is a raw parse tree, and is scribbled on.  May raise. */
extern QbSelect qb_as_select(Node *statement);

#endif /* QB_REPLAY_AS_SELECT_H */
