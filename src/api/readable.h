/*
 * readable.h
 *	  The registry and the workload, cut down to what the caller may see.
 */
#ifndef QB_API_READABLE_H
#define QB_API_READABLE_H

#include "registry/registry.h"

typedef struct QbReadable
{
	QbRegistry *registry; /* its optimizations, events and notes are cut */
	List *statements;	  /* QbStatement, most total time first */
	QbMultimap *by_shape;
} QbReadable;

/* Allocates in the current context.  Tracks are read only if wanted. */
extern QbReadable *qb_readable_load(bool with_tracks);

/* The text of a statement with this shape, or NULL if none may be seen. */
extern const char *qb_readable_query(const QbReadable *readable, uint64 shape);

/* Plans tell of a statement, which need not be the table's owner's. */
extern bool qb_readable_shows_plans(const QbReadable *readable,
									const QbOptimization *optimization);

#endif /* QB_API_READABLE_H */
