/*
 * finding_trace.c
 *	  What each node of a plan did in one instrumented replay.
 */
#include "postgres.h"

#include "executor/instrument.h"
#include "miscadmin.h"
#include "utils/rel.h"

#include "advise/finding_kind.h"
#include "base/table.h"
#include "capture/count.h"

#define MIN_TIMEOUT_MS 2000
#define MAX_TIMEOUT_MS 30000

/* Instrumentation and a busy machine can slow a run by this much. */
#define TIMEOUT_FACTOR 4

/* A variant may do far more than the statement, as when it fills a rollup. */
#define VARIANT_FACTOR 10

/* A unit of planner cost seldom takes less, even on cached data. */
#define LEAST_MS_PER_COST 0.002

static QbPlanStep *
add_step(QbTrace *trace, PlanState *node)
{
	QbPlanStep *step = palloc0(sizeof(QbPlanStep));
	const Instrumentation *counts = node->instrument;

	check_stack_depth();
	step->tag = nodeTag(node->plan);
	step->width = node->plan->plan_width;
	step->conditions = copyObject(node->plan->qual);
	step->rows = qb_count_rows(node);
	if (counts != NULL)
	{
		step->dropped = counts->nfiltered1 + counts->nfiltered2;
		step->temp_bytes =
			(double) counts->bufusage.temp_blks_written * BLCKSZ;
	}

	step->is_join = qb_count_is_join(node);
	if (step->is_join)
	{
		const Join *join = (Join *) node->plan;

		step->join_type = join->jointype;
		step->conditions =
			list_concat(step->conditions, copyObject(join->joinqual));
	}
	if (qb_count_is_table_scan(node))
	{
		if (qb_count_loops(node) > 0)
			step->leaf =
				RelationGetRelid(((ScanState *) node)->ss_currentRelation);
		step->relid = qb_table_root(
			RelationGetRelid(((ScanState *) node)->ss_currentRelation));
		step->table_rows = step->rows + step->dropped;
	}
	else
		foreach_ptr(PlanState, below, qb_count_inputs(node))
		{
			QbPlanStep *input = add_step(trace, below);

			step->inputs = lappend(step->inputs, input);
			step->temp_bytes = Max(step->temp_bytes, input->temp_bytes);
			if (input->table_rows > step->table_rows)
			{
				step->relid = input->relid;
				step->table_rows = input->table_rows;
			}
		}
	trace->steps = lappend(trace->steps, step);
	return step;
}

static void
inspect(QueryDesc *run, void *arg)
{
	QbTrace *trace = arg;

	foreach_ptr(PlanState, subplan, run->estate->es_subplanstates)
		if (subplan != NULL)
			add_step(trace, subplan);
	trace->top = add_step(trace, run->planstate);

	/* A step that reads only a subplan's rows goes by the largest table. */
	foreach_ptr(QbPlanStep, step, trace->steps)
		if (step->table_rows > trace->top->table_rows)
		{
			trace->top->relid = step->relid;
			trace->top->table_rows = step->table_rows;
		}
	foreach_ptr(QbPlanStep, step, trace->steps)
		if (!OidIsValid(step->relid))
			step->relid = trace->top->relid;
}

double
qb_trace_timeout_ms(const QbReplay *replay)
{
	return Min(MIN_TIMEOUT_MS + TIMEOUT_FACTOR * replay->exemplar->elapsed_ms,
			   MAX_TIMEOUT_MS);
}

bool
qb_trace_may_finish(const QbReplay *replay)
{
	QbLayout published = {0};
	const PlannedStmt *plan =
		replay->cannot_run == NULL ? qb_replay_plan(replay, &published) : NULL;

	return plan != NULL && plan->planTree->total_cost * LEAST_MS_PER_COST <
							   qb_trace_timeout_ms(replay);
}

QbTrace *
qb_trace_run(const QbReplay *replay)
{
	QbTrace *trace = palloc0(sizeof(QbTrace));
	QbLayout published = {0};
	QbMeasurement run;

	if (!qb_replay_run(replay, &published, qb_trace_timeout_ms(replay),
					   inspect, trace, &run) ||
		run.cut_off)
		return NULL;
	trace->replay = replay;
	trace->ms = run.ms;
	return trace;
}

QbReplay *
qb_trace_variant(const QbTrace *trace, const char *sql, const char *setting,
				 const char *value)
{
	QbStatement *statement = palloc(sizeof(QbStatement));
	QbExemplar *exemplar = palloc(sizeof(QbExemplar));

	*statement = *trace->replay->statement;
	*exemplar = *trace->replay->exemplar;

	/* The recorded time may be from before the statement was tuned. */
	exemplar->elapsed_ms = VARIANT_FACTOR * trace->ms;
	if (sql != NULL)
	{
		statement->key.shape = 0;
		exemplar->text = pstrdup(sql);
		exemplar->params = NIL;
		exemplar->generic_plan = false;
		exemplar->row_limit = 0;
	}
	if (setting != NULL)
	{
		QbSetting *added = palloc(sizeof(QbSetting));

		*added = (QbSetting){pstrdup(setting), pstrdup(value)};
		exemplar->settings = lappend(list_copy(exemplar->settings), added);
	}
	return qb_replay_prepare(statement, exemplar);
}

QbPlanStep *
qb_trace_largest_input(const QbPlanStep *step)
{
	QbPlanStep *largest = NULL;

	foreach_ptr(QbPlanStep, input, step->inputs)
		if (largest == NULL || input->rows > largest->rows)
			largest = input;
	return largest;
}
