/*
 * slot.h
 *	  What the launcher, the workers and their callers share.
 *
 * A worker needs a slot, and a database has one slot at most.  Whoever starts
 * the worker claims the slot; the worker gives it up as it exits.
 */
#ifndef QB_WORKER_SLOT_H
#define QB_WORKER_SLOT_H

#include "postmaster/bgworker.h"
#include "storage/dsm.h"
#include "storage/proc.h"
#include "utils/backend_status.h"

#include "worker/job.h"
#include "worker/worker.h"

/* How long a worker that was told to stop may take to tidy up. */
#define QB_WIND_UP_MS 2000

#define QB_MAX_REPORTS 256

typedef struct QbProgress
{
	char phase[NAMEDATALEN];
	Oid relid;
	double percent;
} QbProgress;

typedef struct QbSlot
{
	uint64 claim; /* tells apart the slot's uses; 0 while it is free */
	Oid database;
	QbJob job;
	dsm_handle channel; /* to the person who asked, if any */
	TimestampTz started_at;

	/* NULL until the worker is there. */
	PGPROC *proc;
	PgBackendStatus *activity;
	QbProgress progress;
	TimestampTz may_block_until;

	QbInterruption interruption; /* until the worker takes it */
	TimestampTz interrupted_at;
	TimestampTz signalled_at;
	TimestampTz stop_by; /* terminated if still there then; or 0 */
} QbSlot;

/* One use of a slot, which may be over. */
typedef struct QbClaim
{
	int index;
	uint64 number;
} QbClaim;

/* News of a database for the launcher's schedule. */
typedef struct QbReport
{
	Oid database;
	TimestampTz due; /* when it needs a cycle, or 0 */
	bool visited;	 /* a worker has just left it ... */
	bool installed;	 /* ... and may have found the extension there */
} QbReport;

typedef struct QbLauncherState
{
	PGPROC *proc; /* NULL while there is no launcher */
	bool saving;  /* it cannot watch now, so no worker may start */
	TimestampTz starved_since; /* of a worker process, or 0 */
	double work_ms;			   /* background work in working_since.. */
	double allowance_ms;	   /* work that max_duty still allows */
	TimestampTz working_since;
	int64 yields;
	int64 workers_started;
} QbLauncherState;

/* All of it is guarded by qb_slot_lock. */
typedef struct QbWorkers
{
	QbLauncherState launcher;
	uint64 last_claim;
	int report_count;
	bool reports_lost; /* there were too many: visit every database */
	QbReport reports[QB_MAX_REPORTS];
	QbSlot slots[FLEXIBLE_ARRAY_MEMBER]; /* max_worker_processes of them */
} QbWorkers;

typedef enum QbStart
{
	QB_START_DONE,
	QB_START_BUSY,		  /* the database has a worker, or wants none */
	QB_START_NO_LAUNCHER, /* nobody would watch the worker */
	QB_START_NO_PROCESS	  /* max_worker_processes is used up */
} QbStart;

extern QbWorkers *qb_workers;
extern LWLock *qb_slot_lock;

extern void qb_slot_init(void);

/* Claim a slot and have the postmaster start its worker. */
extern QbStart qb_slot_start(Oid database, const QbJob *job,
							 dsm_handle channel, QbClaim *claim,
							 BackgroundWorkerHandle **handle);

/* Free the slot if its worker has not come, or else tell that to stop. */
extern void qb_slot_abandon(const QbClaim *claim);

/* Copy the database's slot, or return false if it has no worker. */
extern bool qb_slot_read(Oid database, QbSlot *copy);

/* Stop the database's worker unless a person asked for it. */
extern void qb_slot_preempt(Oid database);

extern void qb_slot_read_launcher(QbLauncherState *copy, int *workers);

/* The caller of each of these holds qb_slot_lock exclusively. */
extern QbSlot *qb_slot_find(const QbClaim *claim);
extern void qb_slot_interrupt(QbSlot *slot, QbInterruption cause);
extern void qb_slot_stop(QbSlot *slot, int within_ms);
extern void qb_slot_enforce_stop(QbSlot *slot);
extern void qb_slot_report(const QbReport *report);
extern void qb_slot_wake_launcher(void);

#endif /* QB_WORKER_SLOT_H */
