/*
 * access.h
 *	  Learning from the planner what a statement wants of each table.
 */
#ifndef QB_ADVISE_ACCESS_H
#define QB_ADVISE_ACCESS_H

#include "advise/model.h"

/* Plan an exemplar and return its QbAccess list, or false if it won't plan. */
extern bool qb_access_collect(QbModel *model, const QbReplay *replay,
							  List **accesses);

/* An operator class for the same type as opclass whose name ends in suffix. */
extern Oid qb_access_sibling_opclass(Oid am, Oid opclass, const char *suffix);

#endif /* QB_ADVISE_ACCESS_H */
