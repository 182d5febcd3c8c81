/*
 * ordering_files.h
 *	  The new files of orderings whose outcome is not yet in the registry.
 */
#ifndef QB_WORKER_ORDERING_FILES_H
#define QB_WORKER_ORDERING_FILES_H

#include "nodes/pg_list.h"

/* In the rewriting transaction, after the swap: durably note the leaf's file.
 */
extern void qb_ordering_files_note(int ordering_id, Oid leaf);

/* The OIDs of the leaves that have the file noted.  Needs a transaction. */
extern List *qb_ordering_files_committed(int ordering_id);

extern void qb_ordering_files_forget(int ordering_id);

#endif /* QB_WORKER_ORDERING_FILES_H */
