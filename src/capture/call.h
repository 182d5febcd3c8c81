/*
 * call.h
 *	  One execution of a statement, and recording it in the workload.
 */
#ifndef QB_CAPTURE_CALL_H
#define QB_CAPTURE_CALL_H

#include "executor/execdesc.h"

#include "workload/statement.h"

typedef struct QbCall
{
	QueryDesc *query;

	/* As at the start: a cursor may be read under another role and path. */
	Oid role;
	const char *search_path;
	bool in_function;

	uint64 shape;  /* 0 unless it is known already */
	double weight; /* the calls that this one stands for */
	double elapsed_ms;
	double buffers;
	int cursor_options;
	uint64 row_limit;
	bool cancelled;
} QbCall;

/* The key that the call is recorded under. */
extern QbStatementKey qb_call_key(const QbCall *call);

/*
 * Record a call whose executor has run and not yet ended.  Returns the calls
 * that the store now has for its statement.
 */
extern double qb_call_record(const QbCall *call);

/*
 * Record a failure, given its key, time and code.  If no catalog may be read,
 * it gets no exemplar.
 */
extern void qb_call_record_failure(const QbCall *call, QbStatement *failure,
								   bool may_look_up);

/* Record a COPY FROM that has just loaded this many rows. */
extern void qb_call_record_copy(const PlannedStmt *copy, const char *source,
								uint64 rows, double elapsed_ms);

#endif /* QB_CAPTURE_CALL_H */
