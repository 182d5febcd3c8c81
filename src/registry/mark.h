/*
 * mark.h
 *	  The comments that make indexes and statistics objects ours.
 *
 * An object is ours if it has a qb_ name and a mark.  The planner sees it only
 * while the mark says "active".  Marks are parsed as untrusted input.
 */
#ifndef QB_REGISTRY_MARK_H
#define QB_REGISTRY_MARK_H

#include "catalog/objectaddress.h"

#include "registry/optimization.h"

#define QB_NAME_PREFIX "qb_"

typedef struct QbMark
{
	ObjectAddress object;
	Oid leaf; /* the table that the object is on */
	int id;
	QbKind kind;
	QbState state;
	bool is_overflow;
	double before_ms;
	double after_ms;
	QbShapes serves;
	QbShapes shields;
	uint64 signature;
	int keep_for_s;
	bool by_person;
	bool is_valid; /* false for an index whose build has not finished */
} QbMark;

extern char *qb_mark_format(const QbOptimization *optimization,
							bool is_overflow);

/* Does the text have the form of a mark? */
extern bool qb_mark_is_mark(const char *comment);

/* The object's mark, or NULL if it is not ours.  Locks no user object. */
extern QbMark *qb_mark_read(Oid classid, Oid objectid);

/* The marks (QbMark) of our objects on one leaf, or in all this database. */
extern List *qb_mark_list(Oid leaf);
extern List *qb_mark_list_all(void);

/* The marks of the objects that make up one optimization. */
extern List *qb_mark_list_for(const QbOptimization *optimization);

/* Their size on disk. */
extern int64 qb_mark_bytes(const QbOptimization *optimization);
extern int64 qb_mark_list_bytes(List *marks);

/*
 * In the current transaction, make the marks say what the optimization does,
 * or take them off if it is kept, and invalidate the tables' plans.  Blocks no
 * reads or writes.  Returns the marks as they were.
 */
extern List *qb_mark_rewrite(const QbOptimization *optimization);

/* Take the marks off indexes that a user's partitioned index has adopted. */
extern void qb_mark_release_adopted(void);

#endif /* QB_REGISTRY_MARK_H */
