/*
 * health.h
 *	  The last error of each database's background cycles, for status().
 */
#ifndef QB_WORKER_HEALTH_H
#define QB_WORKER_HEALTH_H

#include "datatype/timestamp.h"

typedef struct QbLastError
{
	Oid database;
	TimestampTz at;
	int sqlstate;
	bool overcome;	   /* a later cycle went well */
	char message[160]; /* with its placeholders, and so without constants */
} QbLastError;

extern void qb_health_init(void);
extern void qb_health_record_failure(Oid database, const ErrorData *error);
extern void qb_health_record_success(Oid database);
extern void qb_health_forget(Oid database);

/* Returns false if no cycle has failed there since the server started. */
extern bool qb_health_last_error(Oid database, QbLastError *copy);

#endif /* QB_WORKER_HEALTH_H */
