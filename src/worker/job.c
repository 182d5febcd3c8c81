/*
 * job.c
 *	  What a database's worker is started to do: a cycle, or a person's call.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "advise/finding.h"
#include "advise/memo.h"
#include "base/compat.h"
#include "base/settings.h"
#include "build/build.h"
#include "build/wait.h"
#include "worker/cycle.h"
#include "worker/job.h"
#include "worker/leaves.h"
#include "worker/links.h"
#include "worker/scrub.h"
#include "worker/trial.h"
#include "workload/store.h"

/* How long run() waits for one transaction before it leaves work undone. */
#define RUN_PATIENCE_MS 20000

#define STATE_BIT(state) (1 << (state))

/* The optimization that a person named, which must be in one of the states. */
static QbOptimization *
find_target(const QbCycle *cycle, int64 id, const char *verb, int states,
			const char *rule)
{
	QbOptimization *optimization = NULL;

	if (id > 0 && id <= PG_INT32_MAX)
		optimization = qb_registry_find(cycle->registry, (int) id);
	if (optimization == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("optimization %lld does not exist", (long long) id),
				errhint("query_booster.recommendations() and "
						"query_booster.optimizations() list the ids."));
	if ((states & STATE_BIT(optimization->state)) == 0)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot %s optimization %d because it is %s", verb,
					   optimization->id,
					   qb_optimization_state_name(optimization->state)),
				errdetail_internal("%s", rule));
	return optimization;
}

/* Unlike the worker's own drops, this one tells the person if it fails. */
static void
withdraw_for_person(QbCycle *cycle, QbOptimization *optimization,
					QbState state, const char *reason)
{
	optimization->by_person = true;
	if (state == QB_STATE_REVERTED)
		optimization->retry_at = DT_NOEND;
	qb_task_decide(cycle, optimization, state, reason);
	if (QB_KIND_HAS_OBJECTS(optimization->kind))
		qb_build_drop(optimization);
}

static void
apply(QbCycle *cycle, int64 id)
{
	QbOptimization *optimization = find_target(
		cycle, id, "apply",
		STATE_BIT(QB_STATE_RECOMMENDED) | STATE_BIT(QB_STATE_EXPIRED) |
			STATE_BIT(QB_STATE_SUPERSEDED) | STATE_BIT(QB_STATE_REVERTED),
		"Only one that is neither in place nor banned can be applied.");

	if (optimization->definition[0] == '\0')
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg(
				"cannot apply optimization %d because its definition is not known on this server",
				optimization->id),
			errhint("Call query_booster.run() to have it recommended again."));

	optimization->by_person = true;
	optimization->retry_at = 0;
	if (optimization->kind == QB_KIND_PLAN)
	{
		optimization->last_used = cycle->started_at;
		qb_task_decide(cycle, optimization, QB_STATE_ACTIVE,
					   "applied by a person");
		return;
	}

	qb_trial_run(cycle, list_make1(optimization));
	if (optimization->state == QB_STATE_ACTIVE)
		return;
	optimization->by_person = false;
	qb_registry_save(cycle->registry);
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("could not apply optimization %d", optimization->id),
			errdetail("It is %s: %s.",
					  qb_optimization_state_name(optimization->state),
					  optimization->reason));
}

static void
revert(QbCycle *cycle, int64 id)
{
	QbOptimization *optimization =
		find_target(cycle, id, "revert", STATE_BIT(QB_STATE_ACTIVE),
					"Only an active one can be reverted.");

	if (optimization->kind == QB_KIND_ORDERING)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot revert optimization %d because it is an "
					   "ordering",
					   optimization->id),
				errdetail("The rows' earlier order is not kept."),
				errhint("Use query_booster.ban() to stop maintaining it."));
	withdraw_for_person(cycle, optimization, QB_STATE_REVERTED,
						"reverted by a person");
}

static void
ban(QbCycle *cycle, int64 id)
{
	QbOptimization *optimization =
		find_target(cycle, id, "ban", ~STATE_BIT(QB_STATE_KEPT),
					"It has been handed over, and is yours to drop.");
	bool rows_stay = optimization->kind == QB_KIND_ORDERING &&
					 optimization->state == QB_STATE_ACTIVE;

	withdraw_for_person(cycle, optimization, QB_STATE_BANNED,
						rows_stay ? "banned by a person; the rows stay in "
									"this order, but it is not maintained"
								  : "banned by a person");
}

static void
unban(QbCycle *cycle, int64 id)
{
	QbOptimization *optimization =
		find_target(cycle, id, "unban",
					STATE_BIT(QB_STATE_BANNED) | STATE_BIT(QB_STATE_REVERTED),
					"Only a banned or reverted one can be unbanned.");

	optimization->by_person = false;
	optimization->failed_attempts = 0;
	optimization->retry_at = 0;
	qb_task_decide(cycle, optimization, QB_STATE_RECOMMENDED,
				   "unbanned by a person");
}

static void
keep(QbCycle *cycle, int64 id)
{
	QbOptimization *optimization =
		find_target(cycle, id, "keep", STATE_BIT(QB_STATE_ACTIVE),
					"Only an active one can be handed over.");
	MemoryContext context = CurrentMemoryContext;

	if (!QB_KIND_HAS_OBJECTS(optimization->kind))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("cannot keep optimization %d because it is of kind %s",
					   optimization->id,
					   qb_optimization_kind_name(optimization->kind)),
				errdetail("Only indexes and statistics can be handed over."));
	if (optimization->shields.count > 0)
		ereport(WARNING,
				errmsg("optimization %d loses its shields", optimization->id),
				errdetail("Statements that were slower with it will see it."));

	qb_build_hand_over(optimization);
	MemoryContextSwitchTo(context);
	optimization->by_person = true;
	qb_task_decide(cycle, optimization, QB_STATE_KEPT,
				   "handed over at a person's request");
}

/* Forget the workload, and what was derived from it and not yet acted on. */
static void
reset(QbCycle *cycle)
{
	QbRegistry *registry = cycle->registry;
	List *optimizations = list_copy(registry->optimizations);

	qb_store_reset(MyDatabaseId);
	qb_store_save();
	qb_findings_forget();
	qb_memo_forget();
	qb_step_begin();
	foreach_ptr(QbOptimization, optimization, optimizations)
		if (optimization->state == QB_STATE_RECOMMENDED)
			qb_registry_withdraw(registry, optimization);
	qb_step_commit();
	registry->notes = NIL;
	qb_registry_keep_tracks(registry, NIL);
}

static void
remove_all(QbCycle *cycle)
{
	QbRegistry *registry = cycle->registry;
	MemoryContext context = CurrentMemoryContext;
	List *others = NIL;

	/* The workload goes first, so that a crash does not undo the removal. */
	reset(cycle);
	qb_step_begin();
	foreach_ptr(QbOptimization, optimization, registry->optimizations)
	{
		if (optimization->state == QB_STATE_BANNED && optimization->by_person)
			continue;
		others = lappend(others, optimization);
		if (optimization->state == QB_STATE_ACTIVE ||
			optimization->state == QB_STATE_BANNED)
			qb_task_record(cycle, optimization, QB_STATE_REVERTED,
						   "removed by remove_all()");
	}
	qb_step_commit();
	foreach_ptr(QbOptimization, optimization, others)
		qb_registry_withdraw(registry, optimization);
	qb_registry_save(registry);
	qb_leaves_forget();

	qb_build_sweep(NIL);
	MemoryContextSwitchTo(context);
}

static void
require_mode(void)
{
	if (qb_mode == QB_MODE_OFF)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("query_booster is off in this database"),
				errhint("Set query_booster.mode to auto or recommend."));
}

static void
dispatch(QbCycle *cycle, const QbJob *job)
{
	switch (job->kind)
	{
		case QB_JOB_CYCLE:
		case QB_JOB_RUN:
			qb_cycle_run(cycle);
			return;
		case QB_JOB_APPLY:
			apply(cycle, job->id);
			break;
		case QB_JOB_REVERT:
			revert(cycle, job->id);
			break;
		case QB_JOB_BAN:
			ban(cycle, job->id);
			break;
		case QB_JOB_UNBAN:
			unban(cycle, job->id);
			break;
		case QB_JOB_KEEP:
			keep(cycle, job->id);
			break;
		case QB_JOB_REMOVE_ALL:
			remove_all(cycle);
			break;
		case QB_JOB_RESET:
			reset(cycle);
			break;
	}

	/* A person's say outdates the advice, and we have not seen what is due. */
	foreach_ptr(QbTrack, track, cycle->registry->tracks)
		track->advised_at = 0;
	qb_task_wake_soon(cycle);
}

TimestampTz
qb_job_run(const QbJob *job)
{
	MemoryContext outer = CurrentMemoryContext;
	MemoryContext context;
	QbCycle cycle = {.asked = job->kind != QB_JOB_CYCLE,
					 .may_change = qb_mode == QB_MODE_AUTO};

	if (!cycle.asked && (qb_paused || qb_mode == QB_MODE_OFF))
	{
		qb_scrub_idle_journal();
		return 0;
	}
	if (job->kind == QB_JOB_RUN || job->kind == QB_JOB_APPLY)
		require_mode();
	if (job->kind == QB_JOB_RUN)
		qb_wait_set_patience(RUN_PATIENCE_MS);

	context = AllocSetContextCreate(outer, "query_booster job",
									ALLOCSET_DEFAULT_SIZES);
	MemoryContextSwitchTo(context);
	cycle.started_at = GetCurrentTimestamp();
	cycle.statements = qb_store_read(MyDatabaseId);
	qb_links_prepare(&cycle);
	qb_step_begin();
	cycle.registry = qb_registry_load(context);
	qb_registry_repair(cycle.registry);
	qb_step_commit();
	qb_leaves_open(&cycle);

	qb_cycle_recover(&cycle);
	if (!cycle.stopping)
		dispatch(&cycle, job);
	MemoryContextSwitchTo(context);
	qb_scrub_journal(&cycle);
	qb_registry_save(cycle.registry);
	qb_leaves_save();

	MemoryContextSwitchTo(outer);
	MemoryContextDelete(context);
	if (cycle.stopping && cycle.asked)
		ereport(ERROR, errcode(ERRCODE_QUERY_CANCELED),
				errmsg("query_booster's worker was told to stop before it "
					   "had finished"));
	return cycle.wake;
}
