/*
 * constants.h
 *	  Who may be given a statement's constants.
 */
#ifndef QB_API_CONSTANTS_H
#define QB_API_CONSTANTS_H

#include "workload/statement.h"

/* Could the current user read them from the tables? */
extern bool qb_constants_may_see(const QbStatement *statement);

#endif /* QB_API_CONSTANTS_H */
