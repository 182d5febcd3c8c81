/*
 * redact.h
 *	  Taking out of an exemplar what a replay does not need.
 */
#ifndef QB_WORKLOAD_REDACT_H
#define QB_WORKLOAD_REDACT_H

#include "workload/statement.h"

/*
 * Replace the text, and return the numbers of the parameters that it still
 * uses.  reads_tables says whether the statement has any pattern.
 */
extern Bitmapset *qb_redact_text(QbExemplar *exemplar, bool reads_tables);

/*
 * For a statement from a file or a document, which an earlier version may have
 * written: redact its exemplars, and mark those that are secret.
 */
extern void qb_redact_statement(QbStatement *statement);

/* Mark as secret the unredacted exemplars that hold a function's variables. */
extern void qb_redact_mark_variables(QbStatement *statement);

#endif /* QB_WORKLOAD_REDACT_H */
