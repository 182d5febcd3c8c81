/*
 * exemplar.h
 *	  Making a runnable copy of a call.
 *
 * On failure, *reason says why, in words that hold nothing of the statement.
 */
#ifndef QB_CAPTURE_EXEMPLAR_H
#define QB_CAPTURE_EXEMPLAR_H

#include "capture/call.h"

/* False for a rule's action, and a statement of a pre-parsed function. */
extern bool qb_exemplar_has_source(const PlannedStmt *plan);

/* An exemplar that the store may yet decline. */
typedef struct QbDraft
{
	QbExemplar *exemplar;
	bool is_source; /* its text is from a function's body */
} QbDraft;

/* Fill in the text and the parameters, as far as a replay needs them. */
extern bool qb_exemplar_begin(QbDraft *draft, const QbCall *call,
							  bool reads_tables, char **reason);

/* Add what takes longer: the settings, and whether it is secret. */
extern bool qb_exemplar_finish(QbDraft *draft, const QbCall *call,
							   char **reason);

#endif /* QB_CAPTURE_EXEMPLAR_H */
