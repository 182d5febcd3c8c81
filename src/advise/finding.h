/*
 * finding.h
 *	  Advice that only a person can carry out.
 *
 * What the recorded counts show is worked out when someone asks.  The rest
 * takes a replay or the standbys' word, so the worker keeps it in a file.
 */
#ifndef QB_ADVISE_FINDING_H
#define QB_ADVISE_FINDING_H

#include "workload/statement.h"

typedef struct QbFinding
{
	const char *kind;
	Oid relid;					  /* the table, or InvalidOid */
	Oid index;					  /* the index that it is about, if any */
	const QbStatement *statement; /* NULL if it is about a whole table */
	char *evidence;				  /* never holds constants */
	char *advice;				  /* in words; likewise */
	char *sql;					  /* or NULL */
	bool sql_has_constants;
	bool keep_private; /* they may not reach the disk */
	double ms_at_stake;
} QbFinding;

/* One look at a statement, or with a zero key, at the database's tables. */
typedef struct QbReview
{
	QbStatementKey key;
	TimestampTz reviewed_at;
	double recent_ms; /* the statement's, at the time */
	List *findings;
} QbReview;

/* From the counts and the catalog alone.  Takes no lock on users' tables. */
extern List *qb_findings_from_counts(List *statements);

/* Both need a transaction and a snapshot, and raise only when cancelled. */
extern List *qb_findings_from_replay(const QbStatement *statement,
									 List *statements);

/* used_elsewhere says whether a standby may be using an index. */
extern List *qb_findings_from_usage(List *statements,
									bool (*used_elsewhere)(Oid index));

/* The advice as comments, and then the SQL. */
extern char *qb_finding_suggestion(const QbFinding *finding);

/* This database's QbReview list.  Findings come back without statements. */
extern List *qb_findings_load(void);
extern void qb_findings_save(List *reviews);
extern void qb_findings_forget(void);

/* Rid a database's file of secrets that 0.1 saved.  Reads no catalog. */
extern void qb_findings_scrub(Oid database);

extern QbReview *qb_findings_review_of(List *reviews,
									   const QbStatementKey *key);

#endif /* QB_ADVISE_FINDING_H */
