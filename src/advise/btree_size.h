/*
 * btree_size.h
 *	  How large a btree would be, freshly built.
 */
#ifndef QB_ADVISE_BTREE_SIZE_H
#define QB_ADVISE_BTREE_SIZE_H

#include "advise/model.h"

/* Roughly the bytes of one entry; much quicker than sizing the index. */
extern double qb_btree_size_entry(const QbCandidate *candidate);

/* Set the candidate's bytes and row_share. */
extern void qb_btree_size_index(QbCandidate *candidate);

#endif /* QB_ADVISE_BTREE_SIZE_H */
