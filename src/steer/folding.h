/*
 * folding.h
 *	  Where pg_trgm and a collation may disagree about case.
 *
 * The collations passed here are deterministic.
 */
#ifndef QB_STEER_FOLDING_H
#define QB_STEER_FOLDING_H

/* Does pg_trgm fold with the C library, and so a character at a time? */
extern bool qb_folding_is_by_libc(void);

/* Do both pair each capital in ASCII with its usual small letter? */
extern bool qb_folding_agrees_on_ascii(Oid collation);

/*
 * A regular expression for the parts of a LIKE or ILIKE pattern that may match
 * text which has other trigrams, or NULL if there can be none.
 */
extern const char *qb_folding_doubts(Oid collation, bool ignores_case);

#endif /* QB_STEER_FOLDING_H */
