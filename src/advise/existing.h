/*
 * existing.h
 *	  The indexes that a table already has, in the advisor's terms.
 */
#ifndef QB_ADVISE_EXISTING_H
#define QB_ADVISE_EXISTING_H

#include "advise/model.h"

/* Fill in table->indexes.  Ours become candidates too, already chosen. */
extern void qb_existing_load(QbModel *model, QbTable *table);

#endif /* QB_ADVISE_EXISTING_H */
