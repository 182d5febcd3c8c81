/*
 * reorder_internal.h
 *	  The steps of a rewrite, shared among the reorder_*.c files.
 */
#ifndef QB_BUILD_REORDER_INTERNAL_H
#define QB_BUILD_REORDER_INTERNAL_H

#include "access/htup.h"
#include "datatype/timestamp.h"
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

#define QB_DEAD_ROWS_DOUBT                                                    \
	"it has recently dead rows, which an open transaction or a standby may "  \
	"still see"

/* reorder.c */
extern void qb_reorder_stop_if(const char *doubt);

/* reorder_calls.c */
extern bool qb_reorder_index_has_doubtful_call(HeapTuple row);
extern char *qb_reorder_statistics_with_doubtful_call(Oid relid);

/* reorder_snapshots.c */
extern void qb_reorder_init_snapshots(void);
extern const char *qb_reorder_exported_snapshot(void);

/* reorder_standby.c; these return a doubt, or NULL. */
extern const char *qb_reorder_unseen_standby(Oid relid);
extern const char *qb_reorder_reading_standby(Oid relid, TransactionId before);
extern const char *qb_reorder_await_standbys(Oid relid, TransactionId *marker);

/* reorder_copy.c */
extern void qb_reorder_create_stand_ins(QbRewrite *rewrite,
										const char *definition);
extern void qb_reorder_copy_rows(QbRewrite *rewrite);
extern void qb_reorder_build_index(const QbRewrite *rewrite,
								   const QbStandIn *index);

/* reorder_visibility.c */
extern bool qb_reorder_map_visibility(const QbRewrite *rewrite);
extern TransactionId qb_reorder_newest_deleter(Relation table);
extern TransactionId qb_reorder_newest_erased_xid(const QbRewrite *rewrite);
extern void qb_reorder_warn_standbys(Oid relid, TransactionId newest_erased);

/* reorder_swap.c */
extern void qb_reorder_swap_toast(const QbRewrite *rewrite);
extern void qb_reorder_swap_table(QbRewrite *rewrite);
extern void qb_reorder_drop_shed_toast(const QbRewrite *rewrite);

/* reorder_lock.c; most of these raise to give up. */
extern const char *qb_reorder_await_gap(Oid relid);
extern void qb_reorder_outlast_dead_rows(Oid relid, bool yielding);
extern void qb_reorder_lock_out_writers(Oid relid);
extern void qb_reorder_queue_for_table(Oid relid);
extern void qb_reorder_yield_to_waiters(Oid relid);
extern void qb_reorder_lock_out_readers(List *relids);

/* reorder_gate.c */
extern void qb_reorder_init_gate(void);
extern void qb_reorder_close_gate(Oid relid, TimestampTz until);
extern void qb_reorder_open_gate(void);

/* reorder_files.c */
extern void qb_reorder_record_files(List *relids);
extern void qb_reorder_forget_files(void);
extern void qb_reorder_start_writeback(Relation relation);
extern void qb_reorder_stop_writeback(void);
extern void qb_reorder_flush_files(List *relids);

#endif /* QB_BUILD_REORDER_INTERNAL_H */
