/*
 * verdict.h
 *	  The text that marks and the ledger's entries have in common.
 */
#ifndef QB_REGISTRY_VERDICT_H
#define QB_REGISTRY_VERDICT_H

#include "lib/stringinfo.h"

#include "registry/mark.h"

/* How every comment of ours starts, and how those that we can read do. */
#define QB_VERDICT_ANY_VERSION "query_booster v"
#define QB_VERDICT_THIS_VERSION QB_VERDICT_ANY_VERSION "1 "

/* A position in untrusted text.  Once failed is set, results mean nothing. */
typedef struct QbReader
{
	const char *next;
	bool failed;
} QbReader;

/* Step over the literal if it comes next. */
extern bool qb_verdict_take(QbReader *reader, const char *literal);

/* Read the label and a number after it; 0 if the label does not come next. */
extern uint64 qb_verdict_read_number(QbReader *reader, const char *label,
									 int base, uint64 max);

/* Neither touches the fields that are about the object. */
extern void qb_verdict_read(QbReader *reader, QbMark *verdict);
extern void qb_verdict_append(StringInfo text, const QbMark *verdict);

/* The result points into the optimization. */
extern QbMark qb_verdict_of(const QbOptimization *optimization);

/* Set or remove an object's comment, for a caller who has locked it. */
extern void qb_verdict_store(Oid classid, Oid objectid, const char *comment);

/* Make every backend plan for the table afresh, if it still exists. */
extern void qb_verdict_invalidate(Oid relid);

#endif /* QB_REGISTRY_VERDICT_H */
