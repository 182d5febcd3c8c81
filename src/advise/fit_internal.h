/*
 * fit_internal.h
 *	  What the files behind fit.h share.
 */
#ifndef QB_ADVISE_FIT_INTERNAL_H
#define QB_ADVISE_FIT_INTERNAL_H

#include "advise/fit.h"

/* Can values of this type be compared and hashed without ever raising? */
extern bool qb_fit_type_is_scalar(Oid type);
extern int qb_fit_type_width(Oid type, int32 typmod);
extern bool qb_fit_case_mapping_is_safe(Oid collation);
extern Node *qb_fit_strip_relabels(Node *expression);

/* Does a btree on the expressions fit all rows that meet the conditions? */
extern bool qb_fit_btree_under(List *expressions, List *conditions);

#endif /* QB_ADVISE_FIT_INTERNAL_H */
