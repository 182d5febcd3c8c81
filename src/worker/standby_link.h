/*
 * standby_link.h
 *	  A libpq connection that can be interrupted and has a time limit.
 */
#ifndef QB_WORKER_STANDBY_LINK_H
#define QB_WORKER_STANDBY_LINK_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"

/*
 * Start from all zeroes.  A failure sets "error" and raises nothing; after it,
 * calls do nothing.  An interrupt leaves the connection to the process's exit.
 */
typedef struct QbLink
{
	struct pg_conn *connection;
	TimestampTz deadline;
	char *error;
	bool timed_out;
} QbLink;

/* The catalog that may hold this option, or InvalidOid if none may. */
extern Oid qb_link_option_catalog(const char *name);

/* Of two options (DefElem) with one name, the later counts. */
extern void qb_link_open(QbLink *link, List *options, int timeout_ms);

/* The last statement's rows, each a List of strings.  Nulls are empty. */
extern List *qb_link_query(QbLink *link, const char *sql, int timeout_ms);

extern void qb_link_close(QbLink *link);

#endif /* QB_WORKER_STANDBY_LINK_H */
