/*
 * reconcile.h
 *	  Making the journal agree with the catalog.
 */
#ifndef QB_REGISTRY_RECONCILE_H
#define QB_REGISTRY_RECONCILE_H

#include "registry/registry.h"

/* Changes the registry alone.  Call in the registry's memory context. */
extern void qb_reconcile_registry(QbRegistry *registry);

/* Note the objects, from their marks, and the form that the table has now. */
extern void qb_reconcile_remember(QbOptimization *optimization, List *marks);

/* Take the definition from the catalog if the table has been altered. */
extern void qb_reconcile_definition(QbRegistry *registry,
									QbOptimization *optimization);

#endif /* QB_REGISTRY_RECONCILE_H */
