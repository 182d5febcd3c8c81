/*
 * transfer.h
 *	  Moving a database's workload between servers, as JSON, by names.
 *
 * All of these need a transaction.
 */
#ifndef QB_WORKLOAD_TRANSFER_H
#define QB_WORKLOAD_TRANSFER_H

#include "utils/jsonb.h"
#include "utils/timestamp.h"

#include "workload/statement.h"

#define QB_EXPORT_FORMAT "query_booster workload"
#define QB_EXPORT_VERSION 1

/* A document's times are microseconds since 1970; add this to a timestamp. */
#define QB_EXPORT_EPOCH_USECS                                                 \
	((POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE) * USECS_PER_DAY)

/* A document's words for each QbFilterKind. */
extern const char *const qb_export_filter_kinds[QB_FILTER_OTHER + 1];

/* Identifies this database on this server, as against its copies.  Never 0. */
extern uint64 qb_export_origin(void);

/* The no_exemplar_reason of a statement whose constants the caller may not
 * see. */
#define QB_EXPORT_NO_RIGHT "the role that exported it may not read its tables"

typedef struct QbExportRights
{
	bool (*may_see_role)(Oid role); /* if not, its statements are left out */
	bool (*may_see_constants)(const QbStatement *statement);
	bool sees_private; /* even those that are to stay in memory */
} QbExportRights;

extern Jsonb *qb_export_workload(const QbExportRights *rights);

typedef struct QbImport
{
	int imported;
	int unchanged; /* known already, as of the same time or later */
	int withheld;  /* without exemplars, for QB_EXPORT_NO_RIGHT */
	List *skipped; /* strings: what was left out, and why */
} QbImport;

/*
 * Raises, having changed nothing, if the document is not valid.  A statement
 * whose role is missing, or is one that the current user may not become, is
 * given to fallback_role.  If that is InvalidOid it loses its exemplars, so
 * that it never runs.
 */
extern QbImport qb_import_workload(Jsonb *document, Oid fallback_role);

#endif /* QB_WORKLOAD_TRANSFER_H */
