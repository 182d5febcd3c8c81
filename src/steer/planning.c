/*
 * planning.c
 *	  The planning of one statement, which for a cursor may take several runs.
 *
 * A cursor gets a steered plan only if that can do all that its plan without
 * us could.  If the best one cannot, it is helped to move backward; and if
 * that is not enough for WHERE CURRENT OF, one of plain scans is tried.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"

#include "base/compat.h"
#include "steer/cursor.h"
#include "steer/planning.h"

typedef struct Run
{
	PlannedStmt *plan;
	QbReach reach;
	QbPlanSettings settings;
	QbAbilities abilities; /* for a cursor */
} Run;

static bool
has_parameters(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Param))
		return ((Param *) node)->paramkind == PARAM_EXTERN;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, has_parameters, context, 0);
	return expression_tree_walker(node, has_parameters, context);
}

static bool
is_generic(const QbPlanning *planning, Query *query)
{
	return planning->may_be_cached && has_parameters((Node *) query, NULL);
}

static Run
run_planner(QbPlanning *planning, Query *query, QbReach reach)
{
	Run run = {.reach = reach};

	planning->runs++;
	planning->reach = reach;
	planning->settings = qb_plan_settings_begin(
		QB_REACHES_OURS(planning) ? planning->rule : NULL,
		planning->outer != NULL ? &planning->outer->settings : NULL);
	planning->is_steered |= planning->settings.accepted != NULL;

	run.plan = planning->planner(query, planning->source, planning->options,
								 planning->params);
	qb_plan_settings_end(&planning->settings);

	run.settings = planning->settings;
	if (planning->is_cursor &&
		(planning->is_steered || planning->is_reordered))
		run.abilities = qb_cursor_abilities(run.plan, planning->options);
	if (planning->only_rewinds)
		run.abilities =
			(QbAbilities){.moves_backward = run.abilities.moves_backward,
						  .is_complete = run.abilities.moves_backward};
	return run;
}

static bool
is_as_able(const Run *run, const Run *other)
{
	return qb_cursor_is_as_able(&run->abilities, &other->abilities);
}

/* If this fails, the run's plan is no longer fit for use. */
static bool
make_as_able(const QbPlanning *planning, Run *run, const Run *other)
{
	if (is_as_able(run, other))
		return true;
	if (other->abilities.positions == NIL)
	{
		qb_cursor_store_rows(run->plan);
		return true;
	}
	qb_cursor_retrace_scans(run->plan);
	run->abilities = qb_cursor_abilities(run->plan, planning->options);
	return is_as_able(run, other);
}

/*
 * An ordering changes what the user's own indexes cost.  The former plan can
 * only be guessed, so the abler of the two counts; and if each has something
 * that the other lacks, one that retraces its steps is not given up.
 */
static Run
run_without_us(QbPlanning *planning, Query *query)
{
	Run present = run_planner(planning, copyObject(query), QB_REACH_NOTHING);
	Run former;

	if (!planning->is_reordered || present.abilities.is_complete)
		return present;

	former = run_planner(planning, copyObject(query), QB_REACH_FORMER_ORDER);
	if (is_as_able(&present, &former) ||
		(!is_as_able(&former, &present) && present.abilities.moves_backward &&
		 present.abilities.unsteady == NIL))
		return present;
	return former;
}

static Run
plan_cursor(QbPlanning *planning, Query *query)
{
	Query *spare = copyObject(query);
	Run steered = run_planner(planning, query, QB_REACH_ALL);
	Run unsteered;

	if ((!planning->is_steered && !planning->is_reordered) ||
		steered.abilities.is_complete)
		return steered;

	unsteered = run_without_us(planning, spare);
	if (!make_as_able(planning, &steered, &unsteered))
	{
		steered =
			run_planner(planning, copyObject(spare), QB_REACH_PLAIN_SCANS);
		if (!make_as_able(planning, &steered, &unsteered))
			return unsteered;
	}

	/* Do not lure the plan cache from custom plans, which may do more. */
	if (is_generic(planning, spare))
		steered.plan->planTree->total_cost =
			Max(steered.plan->planTree->total_cost,
				unsteered.plan->planTree->total_cost);
	return steered;
}

PlannedStmt *
qb_planning_run(QbPlanning *planning, Query *query)
{
	bool is_ruled_generic =
		planning->rule != NULL && is_generic(planning, query);
	Run run;

	planning->is_cursor = qb_cursor_depends_on_plan(query, planning->options);
	run = planning->is_cursor ? plan_cursor(planning, query)
							  : run_planner(planning, query, QB_REACH_ALL);
	planning->reach = run.reach;
	planning->settings = run.settings;

	/* The plan cache keeps to custom plans if the generic one costs more. */
	if (is_ruled_generic && run.settings.custom_plans)
		run.plan->planTree->total_cost += disable_cost * disable_cost;
	return run.plan;
}
