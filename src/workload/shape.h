/*
 * shape.h
 *	  A statement's fingerprint: a hash of its tokens, less its constants.
 *
 * Case, spacing, comments, constants, parameter numbers, the length of a list
 * of constants and a leading PREPARE, DECLARE or EXPLAIN make no difference.
 * The hash depends on neither server nor version, so marks may store it.
 */
#ifndef QB_WORKLOAD_SHAPE_H
#define QB_WORKLOAD_SHAPE_H

/*
 * location and length are a Query's or PlannedStmt's.  Never raises, and never
 * returns 0.
 */
extern uint64 qb_shape_of(const char *source, int location, int length);

/* A hash of just what the shape leaves out. */
extern uint64 qb_shape_of_constants(const char *source, int location,
									int length);

/* The statement with $n for each constant, and without comments. */
extern char *qb_shape_text(const char *source, int location, int length,
						   int max_bytes);

/* Fold a value into a hash, in the same way on every server. */
extern uint64 qb_shape_mix(uint64 hash, uint64 value);

#endif /* QB_WORKLOAD_SHAPE_H */
