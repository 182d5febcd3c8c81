/*
 * concurrently.h
 *	  A concurrent index build that does not wait long with the table locked.
 */
#ifndef QB_BUILD_CONCURRENTLY_H
#define QB_BUILD_CONCURRENTLY_H

#include "nodes/parsenodes.h"

/*
 * Outside a transaction, wait for those that a build would have to wait for.
 * Raises like qb_step_begin_on().
 */
extern void qb_concurrently_await_turn(Oid leaf);

/*
 * Run an analyzed statement that names the index and gives it a mark.  Call it
 * in a step on the leaf.  It commits as it goes, and returns in the step that
 * makes the index valid, with its OID.
 */
extern Oid qb_concurrently_build(Oid leaf, IndexStmt *statement);

#endif /* QB_BUILD_CONCURRENTLY_H */
