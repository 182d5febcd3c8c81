/*
 * standby.h
 *	  What the primary learns from its standbys.
 */
#ifndef QB_WORKER_STANDBY_H
#define QB_WORKER_STANDBY_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"

typedef enum QbStandbyState
{
	QB_STANDBY_NEW,
	QB_STANDBY_PULLED,
	QB_STANDBY_FAILING,
	QB_STANDBY_IS_PRIMARY, /* one list of servers serves before and after a
							  failover */
	QB_STANDBY_UNTRUSTED
} QbStandbyState;

/* A foreign server of our wrapper, and how the last pull from it went. */
typedef struct QbStandby
{
	Oid server;
	Oid owner;
	char *name;
	QbStandbyState state;
	char *problem;		  /* may name hosts and users; or NULL */
	TimestampTz retry_at; /* a background cycle passes it over until then */
} QbStandby;

/* This database's standbys (QbStandby).  Needs a transaction. */
extern List *qb_standby_list(void);

/* For the worker: keep the outcomes of a pull for qb_standby_list(). */
extern void qb_standby_save(List *standbys);

extern const char *qb_standby_state_name(QbStandbyState state);

/*
 * Fetch each standby's workload and index usage, outside any transaction.
 * Returns whether this database has any standby.
 */
extern bool qb_standby_pull(bool asked);

/*
 * Ask each standby whether a transaction there has the table open now.  One
 * that does not answer may.  Needs a transaction.
 */
extern bool qb_standby_may_hold(Oid table);

/*
 * The standbys' scans of this index, as of the pull.  The sum falls when a
 * standby's statistics are reset.
 */
extern int64 qb_standby_index_scans(Oid index);

/* False if a standby did not answer, so that any index may be in use. */
extern bool qb_standby_usage_known(void);

#endif /* QB_WORKER_STANDBY_H */
