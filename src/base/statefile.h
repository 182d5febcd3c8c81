/*
 * statefile.h
 *	  Versioned, checksummed files in our folder of the data directory.
 *
 * Names are relative to that folder.  A file that belongs to one database is
 * named "<database oid>.<what>", and is removed with the database.  Contents
 * are encoded with pq_sendint32() and friends and read with pq_getmsgint().
 */
#ifndef QB_BASE_STATEFILE_H
#define QB_BASE_STATEFILE_H

#include "lib/stringinfo.h"
#include "nodes/pg_list.h"

/* Replace the file durably.  On failure, report at elevel and return false. */
extern bool qb_statefile_write(const char *name, uint32 version,
							   const StringInfoData *contents, int elevel);

/*
 * Add durably to the contents of a file that this process has written.  If
 * this returns false, the file must be written whole before it is added to.
 */
extern bool qb_statefile_append(const char *name, uint32 version,
								const StringInfoData *contents);

/*
 * Return the contents, or NULL if there is no such file.  One that is damaged
 * or has another version is reported and set aside, and counts as missing.
 */
extern StringInfo qb_statefile_read(const char *name, uint32 version);

/* For a file that may have one of several versions. */
extern bool qb_statefile_has_version(const char *name, uint32 version);

extern void qb_statefile_remove(const char *name);

/* Remove what an unfinished write left, and a copy that was set aside. */
extern void qb_statefile_remove_copies(const char *name);

extern void qb_statefile_remove_database(Oid database);

/* The OIDs of the databases that have files. */
extern List *qb_statefile_list_databases(void);

/* Strings, which may be NULL, without any encoding conversion. */
extern void qb_statefile_put_string(StringInfo buffer, const char *string);
extern char *qb_statefile_get_string(StringInfo buffer);

#endif /* QB_BASE_STATEFILE_H */
