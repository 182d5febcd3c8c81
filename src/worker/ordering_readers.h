/*
 * ordering_readers.h
 *	  Known statements that count on a table's rows staying where they are.
 */
#ifndef QB_WORKER_ORDERING_READERS_H
#define QB_WORKER_ORDERING_READERS_H

#include "nodes/pg_list.h"

/*
 * Why one of these (QbStatement), which all touch the table, rules out moving
 * its rows, as a constant string, or NULL.  Needs a transaction and a
 * snapshot.
 */
extern const char *qb_ordering_readers_doubt(Oid root, List *statements);

#endif /* QB_WORKER_ORDERING_READERS_H */
