/*
 * candidate.h
 *	  Candidates, and the table of methods that suggest and size them.
 */
#ifndef QB_ADVISE_CANDIDATE_H
#define QB_ADVISE_CANDIDATE_H

#include "advise/model.h"

/* An index access method, or ordering.  Each has a file, method_*.c. */
typedef struct QbMethod
{
	Oid am; /* InvalidOid for ordering */
	QbKind kind;
	double write_ms_per_entry;
	double build_ms_per_entry;

	/* The candidates (QbCandidate) that might serve one access. */
	List *(*suggest)(const QbAccess *access);

	/* Fill in bytes, and row_share and entries_per_row unless they are 1. */
	void (*size)(QbCandidate *candidate);

	/* The inside of WITH (), once it is sized.  May be NULL. */
	const char *(*options)(const QbCandidate *candidate);
} QbMethod;

extern const QbMethod qb_method_btree;
extern const QbMethod qb_method_hash;
extern const QbMethod qb_method_brin;
extern const QbMethod qb_method_gin;
extern const QbMethod qb_method_ordering;

#define QB_IS_ORDERING(candidate) ((candidate)->method == &qb_method_ordering)

extern QbCandidate *qb_candidate_create(const QbMethod *method, List *columns);

/* The candidate's first column. */
#define QB_LEADING(candidate) ((QbColumn *) linitial((candidate)->columns))

/* The method of an existing index, or NULL if we build no such thing. */
extern const QbMethod *qb_candidate_method_for(Oid am);

/* Add to the model every candidate that the methods suggest for the query. */
extern void qb_candidate_suggest_all(QbModel *model, QbQuery *query);

/*
 * Size the candidate and add it to the model.  Returns the model's copy, which
 * may be an earlier one, or NULL if an existing index does the same job.
 */
extern QbCandidate *qb_candidate_add(QbModel *model, QbCandidate *candidate);

/* Add one that needs no checks and no sizing. */
extern void qb_candidate_enlist(QbModel *model, QbCandidate *candidate);
extern QbCandidate *qb_candidate_by_fake_oid(const QbModel *model, Oid oid);

/*
 * Tell the candidate and the queries whose plans it could change of each
 * other.
 */
extern void qb_candidate_link(QbCandidate *candidate);

/* Do these columns (QbColumn) begin those, read forwards or backwards? */
extern bool qb_candidate_is_prefix(List *columns, List *of);

/* Is the key one of these columns? */
extern bool qb_candidate_has_key(List *columns, const QbKey *key);

/* The table's columns that an index-only scan can return. */
extern Bitmapset *qb_candidate_stored_columns(const QbCandidate *candidate);

/* The columns that the access needs from an index with this predicate. */
extern Bitmapset *qb_candidate_needed_columns(const QbAccess *access,
											  List *predicate);

/* A btree that does the job of both, or NULL.  In method_btree.c. */
extern QbCandidate *qb_candidate_merge(const QbCandidate *a,
									   const QbCandidate *b);

#endif /* QB_ADVISE_CANDIDATE_H */
