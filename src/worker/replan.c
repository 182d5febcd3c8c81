/*
 * replan.c
 *	  Better plans for statements that are still costly once indexed.
 *
 * A statement gets one look, and another only when an index that changes its
 * plan is published, or when the watch sees that its data has changed.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "advise/plan.h"
#include "advise/statistics.h"
#include "base/compat.h"
#include "base/progress.h"
#include "base/settings.h"
#include "worker/links.h"
#include "worker/replan.h"
#include "worker/track.h"
#include "worker/trial.h"

/* A quicker statement has too little to gain. */
#define COSTLY_MS 5.0

/* A search takes about as long as this many calls. */
#define SEARCH_CALLS 10

static bool
awaits_index(const QbCycle *cycle, const QbStatement *statement)
{
	foreach_ptr(QbOptimization, optimization,
				qb_links_serving(cycle, statement))
		if (optimization->state == QB_STATE_RECOMMENDED &&
			QB_KIND_IS_INDEX(optimization->kind))
			return true;
	return false;
}

/* What a live call takes, or is expected to since a change just now. */
static double
current_ms(const QbTrack *track, const QbStatement *statement)
{
	return track->checked_at != 0 ? track->checked_ms : statement->recent_ms;
}

static bool
is_due(QbCycle *cycle, const QbStatement *statement)
{
	QbTrack *track = qb_registry_track(cycle->registry, &statement->key);

	if (track->plans_tried_at != 0 || statement->exemplars == NIL ||
		statement->last_seen <
			cycle->started_at - qb_expire_after_s * USECS_PER_SEC)
		return false;
	if (qb_links_plan_rule(cycle, statement) != NULL)
		return true;
	return current_ms(track, statement) >= COSTLY_MS &&
		   statement->calls >= qb_min_calls &&
		   (cycle->asked || statement->calls >= SEARCH_CALLS) &&
		   !awaits_index(cycle, statement);
}

/*
 * Settings that were unbanned are searched for afresh, and statistics whose
 * statements are forgotten are of no more use.
 */
static void
withdraw_stale(QbCycle *cycle)
{
	List *optimizations = list_copy(cycle->registry->optimizations);

	foreach_ptr(QbOptimization, optimization, optimizations)
	{
		List *served;

		if (optimization->state != QB_STATE_RECOMMENDED ||
			optimization->kind < QB_KIND_STATISTICS)
			continue;
		served = qb_links_served(cycle, optimization);
		if (optimization->kind == QB_KIND_STATISTICS && served != NIL)
			continue;
		foreach_ptr(QbStatement, statement, served)
			qb_registry_track(cycle->registry, &statement->key)
				->plans_tried_at = 0;
		qb_registry_withdraw(cycle->registry, optimization);
	}
}

List *
qb_replan_select(QbCycle *cycle)
{
	List *due = NIL;

	withdraw_stale(cycle);
	foreach_ptr(QbStatement, statement, cycle->statements)
		if (is_due(cycle, statement))
			due = lappend(due, statement);
	return due;
}

static void
recommend_statistics(QbCycle *cycle, void *statement)
{
	List *proposals;

	qb_step_begin();
	proposals = qb_statistics_propose(statement);
	foreach_ptr(QbOptimization, proposal, proposals)
		qb_task_recommend(cycle, proposal);
	qb_step_commit();
}

void
qb_replan_recommend_statistics(QbCycle *cycle, List *statements)
{
	int done = 0;

	foreach_ptr(QbStatement, statement, statements)
	{
		if (cycle->stopping)
			break;
		qb_progress_report("checking estimates", InvalidOid,
						   100.0 * done++ / list_length(statements));
		qb_task_run(cycle, recommend_statistics, statement);
	}
}

/* Measure a rule again.  Returns whether it stays. */
static bool
check_rule(QbCycle *cycle, const QbStatement *statement, QbOptimization *rule)
{
	QbComparison *found =
		qb_plan_measure(statement, rule->definition, qb_task_compare);

	rule->last_measured = GetCurrentTimestamp();
	if (found->fault == NULL && (rule->by_person || !found->planned ||
								 (found->differs && !found->measured)))
		return true;

	if (found->fault != NULL)
		qb_task_retire(cycle, rule, QB_STATE_BANNED,
					   psprintf("measured again: another outcome: %s",
								qb_compare_describe_loss(found)));
	else if (found->loses)
		qb_task_retire(cycle, rule, QB_STATE_BANNED,
					   psprintf("measured again: slower for some constants; "
								"%.3f ms with it and %.3f ms without",
								found->after.ms, found->before.ms));
	else if (!found->differs || found->after.ms >= found->before.ms)
		qb_task_retire(cycle, rule, QB_STATE_SUPERSEDED,
					   "measured again: the planner's own choice is as good");
	return rule->state == QB_STATE_ACTIVE;
}

/*
 * What settings save on JIT compilation is only an estimate, since no replay
 * compiles.  So live calls have to bear it out, and their time is reported.
 */
static bool
is_borne_out(QbComparison *proof, double live_ms)
{
	if (proof->before.compile_ms <= proof->after.compile_ms)
		return true;
	proof->before.ms = live_ms;
	return live_ms >= (proof->after.replay_ms + proof->after.compile_ms) *
						  qb_plan_gain_ratio();
}

static void
publish_rule(QbCycle *cycle, const QbStatement *statement, Oid anchor,
			 const char *settings, QbComparison *proof)
{
	QbStanding standing = {statement, proof};
	QbVerdict verdict = {.before_ms = proof->before.ms,
						 .after_ms = proof->after.ms,
						 .plan_before = proof->before.outline,
						 .plan_after = proof->after.outline};
	QbOptimization *proposal;

	qb_step_begin();
	proposal = qb_optimization_create(anchor, QB_KIND_PLAN, settings,
									  statement->key.shape);
	qb_shapes_add(&proposal->serves, statement->key.shape);
	proposal->estimated_speedup = proof->before.ms / proof->after.ms;
	proposal->reason = "other planner settings made its replay faster";

	verdict.optimization = qb_task_recommend(cycle, proposal);
	verdict.reason = psprintf("measured: 1 statement went from %s%.3f ms to "
							  "%.3f ms",
							  proof->before.cut_off ? "over " : "",
							  proof->before.ms, proof->after.ms);
	if (verdict.optimization->state == QB_STATE_RECOMMENDED)
		qb_trial_accept(cycle, &verdict);
	qb_step_commit();

	if (verdict.optimization->state == QB_STATE_ACTIVE)
		qb_track_published(cycle, list_make1(&standing));
}

static void
tune_statement(QbCycle *cycle, void *arg)
{
	const QbStatement *statement = arg;
	QbTrack *track = qb_registry_track(cycle->registry, &statement->key);
	QbOptimization *rule = qb_links_plan_rule(cycle, statement);
	QbComparison *proof;
	char *settings = NULL;
	Oid anchor;

	qb_step_begin();
	anchor = qb_plan_anchor(statement);
	qb_step_commit();

	if ((rule == NULL || !check_rule(cycle, statement, rule)) &&
		OidIsValid(anchor))
		settings = qb_plan_search(statement, qb_task_compare, &proof);
	if (settings != NULL && !is_borne_out(proof, current_ms(track, statement)))
		settings = NULL;
	if (settings != NULL)
		publish_rule(cycle, statement, anchor, settings, proof);

	/* What the watch will compare with, to see that the data has changed. */
	if (track->checked_at == 0)
		qb_track_check(track, statement, statement->recent_ms);
	track->plans_tried_at = GetCurrentTimestamp();
	if (settings != NULL)
		qb_registry_save_changes(cycle->registry);
}

void
qb_replan_tune(QbCycle *cycle, List *statements)
{
	int done = 0;

	foreach_ptr(QbStatement, statement, statements)
	{
		if (cycle->stopping)
			break;
		qb_progress_report("trying plans", InvalidOid,
						   100.0 * done++ / list_length(statements));

		/* Statistics may have cured it since it was selected. */
		if (is_due(cycle, statement))
			qb_task_run(cycle, tune_statement, statement);
	}
}
