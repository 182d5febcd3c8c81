/*
 * reorder_internal.h
 *	  The steps of a rewrite, shared among the reorder_*.c files.
 */
#ifndef QB_BUILD_REORDER_INTERNAL_H
#define QB_BUILD_REORDER_INTERNAL_H

#include "nodes/pg_list.h"
#include "storage/lock.h"
#include "utils/relcache.h"

/* One of the user's relations, and the stand-in that gets its new files. */
typedef struct QbStandIn
{
	Oid original;
	Oid stand_in;
} QbStandIn;

typedef struct QbRewrite
{
	QbStandIn heap;
	QbStandIn toast;	   /* no stand-in if no column needs TOAST any more */
	QbStandIn toast_index; /* likewise */
	List *indexes;		   /* QbStandIn */
	Oid sort_index;		   /* on the heap's stand-in; never built */

	/* Set by the copy. */
	TransactionId oldest_xmin; /* what ended before this was frozen or lost */
	TransactionId frozen_xid;
	MultiXactId min_multi;

	LOCKTAG class_row; /* held by the session from the swap past the commit */
} QbRewrite;

/* reorder_copy.c */
extern void qb_reorder_create_stand_ins(QbRewrite *rewrite,
										const char *definition);
extern void qb_reorder_copy_rows(QbRewrite *rewrite);
extern void qb_reorder_build_index(const QbRewrite *rewrite,
								   const QbStandIn *index);

/* reorder_visibility.c */
extern bool qb_reorder_map_visibility(const QbRewrite *rewrite);
extern TransactionId qb_reorder_newest_erased_xid(const QbRewrite *rewrite);
extern void qb_reorder_warn_standbys(Oid relid, TransactionId newest_erased);

/* reorder_swap.c */
extern void qb_reorder_swap_toast(const QbRewrite *rewrite);
extern void qb_reorder_swap_table(QbRewrite *rewrite);
extern void qb_reorder_drop_shed_toast(const QbRewrite *rewrite);

/* reorder_lock.c; these raise ERRCODE_LOCK_NOT_AVAILABLE to give up. */
extern void qb_reorder_lock_out_writers(Oid relid);
extern void qb_reorder_queue_for_table(Oid relid);
extern void qb_reorder_yield_to_waiters(Oid relid);
extern void qb_reorder_lock_out_readers(List *relids);

/* reorder_gate.c */
extern void qb_reorder_close_gate(Oid relid);
extern void qb_reorder_open_gate(void);

/* reorder_files.c */
extern void qb_reorder_record_files(List *relids);
extern void qb_reorder_forget_files(void);
extern void qb_reorder_start_writeback(Relation relation);
extern void qb_reorder_stop_writeback(void);
extern void qb_reorder_flush_files(List *relids);

#endif /* QB_BUILD_REORDER_INTERNAL_H */
