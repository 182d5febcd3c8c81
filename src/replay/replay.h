/*
 * replay.h
 *	  Planning and running a recorded statement, with no side effects.
 *
 * Everything runs as the statement's role under the exemplar's settings, and
 * leaves no trace in the workload or the server's scan counters.  All calls
 * need a transaction and a snapshot.  None raises, except when cancelled or
 * when lock_timeout, which is short in a worker, runs out.
 */
#ifndef QB_REPLAY_REPLAY_H
#define QB_REPLAY_REPLAY_H

#include "executor/execdesc.h"

#include "steer/steer.h"
#include "workload/statement.h"

/* An analyzed exemplar.  Valid while the locks taken to make it are held. */
typedef struct QbReplay
{
	const QbStatement *statement;
	const QbExemplar *exemplar;
	Query *query; /* rewritten; a write has become the SELECT of its rows */
	ParamListInfo params;
	bool is_write;
	int cursor_options;		 /* the exemplar's; a write is never parallel */
	const char *cannot_plan; /* why not, or NULL; never holds constants */
	const char *cannot_run;	 /* likewise; set whenever cannot_plan is */
	int sqlstate;			 /* the error behind cannot_plan, if any */
	char *error;			 /* its message, for the statement's own role */
} QbReplay;

typedef struct QbMeasurement
{
	double ms; /* planning and execution */
	double buffers;
	bool cut_off; /* the figures are lower bounds */
	int sqlstate; /* of its error, if it failed */

	/* An estimate of what a live call spends on JIT, and a replay does not. */
	double compile_ms;
} QbMeasurement;

/* Called after a run under row and time instrumentation, before it ends. */
typedef void (*QbRunInspector)(QueryDesc *run, void *arg);

/*
 * An exemplar that mentions $n but has no params gets their types inferred,
 * and can be planned, generically, but not run.
 */
extern QbReplay *qb_replay_prepare(const QbStatement *statement,
								   const QbExemplar *exemplar);

/* The plan, in the current memory context, or NULL if planning failed. */
extern PlannedStmt *qb_replay_plan(const QbReplay *replay,
								   const QbLayout *layout);

/* The same, and if it failed, the error's code. */
extern PlannedStmt *qb_replay_try_plan(const QbReplay *replay,
									   const QbLayout *layout, int *sqlstate);

/* For a step that is in the replay's sandbox already.  May raise. */
extern PlannedStmt *qb_replay_plan_in_sandbox(const QbReplay *replay,
											  const QbLayout *layout);

/*
 * Run once.  Returns false if it failed; one that timed out is cut_off, and
 * has not failed.  inspect may be NULL.
 */
extern bool qb_replay_run(const QbReplay *replay, const QbLayout *layout,
						  double timeout_ms, QbRunInspector inspect, void *arg,
						  QbMeasurement *result);

/* The same, sending the rows to receiver. */
extern bool qb_replay_run_into(const QbReplay *replay, const QbLayout *layout,
							   double timeout_ms, DestReceiver *receiver,
							   QbMeasurement *result);

/* All of a plan's nodes (Plan), those of subplans included. */
extern List *qb_replay_plan_nodes(const PlannedStmt *plan);

/* The OIDs of the indexes that a plan reads. */
extern List *qb_replay_plan_indexes(const PlannedStmt *plan);

/* Equal for two plans that do the same work in the same way. */
extern uint64 qb_replay_plan_signature(const PlannedStmt *plan);

/* The plan's nodes, tables and indexes as indented text, without constants. */
extern char *qb_replay_plan_outline(const PlannedStmt *plan);

#endif /* QB_REPLAY_REPLAY_H */
