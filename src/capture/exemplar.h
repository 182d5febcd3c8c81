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

/* All but the settings, which take longer.  Returns NULL on failure. */
extern QbExemplar *qb_exemplar_make(const QbCall *call, char **reason);

extern bool qb_exemplar_add_settings(QbExemplar *exemplar, const QbCall *call,
									 char **reason);

#endif /* QB_CAPTURE_EXEMPLAR_H */
