/*
 * proof.h
 *	  Guards: the conditions of a predicate that only we can prove.
 *
 * A length guard keeps over-long values out of a btree, and is never null:
 *
 *		COALESCE(octet_length(x), 0) <= n
 *
 * A hash guard stands for "x is one of these values" without showing them.
 * Other values pass it too, so a scan still tests the statement's condition.
 * For text it also bounds the length, so that the index can store x:
 *
 *		(hashint4(x) & mask) = bits			or = ANY (array)
 *		CASE WHEN octet_length(x) <= n THEN hashtext(x) & mask END = bits
 */
#ifndef QB_STEER_PROOF_H
#define QB_STEER_PROOF_H

#include "nodes/pg_list.h"

typedef struct QbGuard
{
	Node *value;	   /* x, less any relabeling */
	int max_bytes;	   /* or -1 */
	Oid hash_function; /* InvalidOid in a length guard, which has no more */
	int32 mask;
	List *bits; /* integers */
} QbGuard;

#define QB_IS_HASH_GUARD(guard) OidIsValid((guard)->hash_function)

/* The guard that a predicate's condition, simplified, is; or NULL. */
extern QbGuard *qb_proof_parse_guard(Node *condition);

/*
 * Does the guard hold for every row that passes clause?  Whatever the answer,
 * the comparisons inside it of which that is true are added to *witnesses.
 */
extern bool qb_proof_follows(const QbGuard *guard, Node *clause,
							 List **witnesses);

/*
 * If clause says just that *value equals one of some constants, their hashes
 * (integers) under *function, which a hash guard may use.  Otherwise NIL.
 */
extern List *qb_proof_hashes(Node *clause, Node **value, Oid *function);

#endif /* QB_STEER_PROOF_H */
