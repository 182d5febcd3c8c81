/*
 * fit_internal.h
 *	  What the files behind fit.h share.
 */
#ifndef QB_ADVISE_FIT_INTERNAL_H
#define QB_ADVISE_FIT_INTERNAL_H

#include "advise/fit.h"

/* pg_operator.h has no name for int4 <= int4. */
#define QB_INT4_LE_OPERATOR 523

/* Can values of this type be compared and hashed without ever raising? */
extern bool qb_fit_type_is_scalar(Oid type);
extern int qb_fit_type_width(Oid type, int32 typmod);
extern bool qb_fit_case_mapping_is_safe(Oid collation);
extern Node *qb_fit_strip_relabels(Node *expression);

/* Does a btree on the expressions fit all rows that meet the conditions? */
extern bool qb_fit_btree_under(List *expressions, List *conditions);

/* "left operator right", for an operator on two integers. */
extern Node *qb_fit_make_operation(Oid operator_oid, Node *left, int right);

/* The x of a length guard or of its negation, or NULL. */
extern Node *qb_fit_guarded_value(Node *condition);

/* The constant's value, or an array's elements, less nulls, as Strings. */
extern List *qb_fit_printed_values(const Const *constant);

/* Are they all in a default or a check of the column, or of its domain? */
extern bool qb_fit_catalog_shows(Oid relid, const Var *column,
								 const Const *constant);

#endif /* QB_ADVISE_FIT_INTERNAL_H */
