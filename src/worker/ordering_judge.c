/*
 * ordering_judge.c
 *	  Measuring a leaf's statements before and after it is reordered.
 *
 * One partition is a small part of a statement, so there the scan nodes on it
 * are timed instead of the whole.  The old and the new order cannot take
 * turns, which leaves more room for noise than other trials do: a difference
 * in time counts only if buffers bear it out or if it is large.
 */
#include "postgres.h"

#include "executor/instrument.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "base/settings.h"
#include "base/table.h"
#include "build/step.h"
#include "replay/answer.h"
#include "replay/jit_cost.h"
#include "worker/links.h"
#include "worker/ordering_doubt.h"
#include "worker/ordering_files.h"
#include "worker/ordering_gain.h"
#include "worker/ordering_judge.h"

/* A ratio of times that is believed without the support of buffers. */
#define UNSUPPORTED_RATIO 1.5

/* Once a statement has taken this long, its other exemplars are left out. */
#define STATEMENT_BUDGET_MS 1500.0

#define MAX_RUNS 5
#define DOUBT_RUNS 10
#define MIN_LOSS_MS 0.05

/* Pauses let a busy spell pass, but hold back vacuum: so few, in all. */
#define DOUBT_PAUSE_MS 20
#define MAX_PAUSES 10

/* The runs of one exemplar in one order. */
typedef struct Series
{
	QbTimings whole;
	QbTimings part; /* spent on the leaf */
	double compile_ms;
	int sqlstate; /* of a run that failed */
} Series;

typedef struct Probe
{
	const QbStatement *statement;
	const QbExemplar *exemplar;
	const QbLayout *layout; /* the better one in the old order */
	double published_ms;	/* at least what users' calls take today */
	QbAnswer answer;		/* in the old order */
	Series before;
	Series after;
} Probe;

/* For an exemplar that cannot be run, the planner's word has to do. */
typedef struct Forecast
{
	const QbStatement *statement;
	const QbExemplar *exemplar;
	Cost cost; /* in the old order, as published */
} Forecast;

typedef struct LeafWork
{
	Oid leaf;
	double ms;
	double buffers;
} LeafWork;

static const QbLayout published_layout = {0};

static bool
add_leaf_work(PlanState *node, void *arg)
{
	LeafWork *work = arg;
	Instrumentation *counted = node->instrument;

	if ((IsA(node, SeqScanState) || IsA(node, IndexScanState) ||
		 IsA(node, IndexOnlyScanState) || IsA(node, BitmapHeapScanState)) &&
		counted != NULL &&
		RelationGetRelid(((ScanState *) node)->ss_currentRelation) ==
			work->leaf)
	{
		InstrEndLoop(counted);
		work->ms += counted->total * 1000;
		work->buffers += (double) (counted->bufusage.shared_blks_hit +
								   counted->bufusage.shared_blks_read);
		return false;
	}
	return planstate_tree_walker(node, add_leaf_work, arg);
}

static void
inspect_run(QueryDesc *run, void *arg)
{
	add_leaf_work(run->planstate, arg);
}

/* Add one run to the series.  Returns whether it finished. */
static bool
run_once(const QbReplay *replay, const QbLayout *layout, Oid leaf,
		 double limit_ms, Series *series)
{
	bool by_node = get_rel_relispartition(leaf);
	LeafWork work = {.leaf = leaf};
	QbMeasurement result;

	if (!qb_replay_run(replay, layout, limit_ms, by_node ? inspect_run : NULL,
					   &work, &result))
	{
		series->sqlstate = result.sqlstate;
		return false;
	}
	series->compile_ms = result.compile_ms;
	qb_timings_add(&series->whole, result.ms, result.buffers, result.cut_off);
	if (by_node && !result.cut_off)
		qb_timings_add(&series->part, work.ms, work.buffers, false);
	else
		qb_timings_add(&series->part, result.ms, result.buffers,
					   result.cut_off);
	return !result.cut_off;
}

/* Repeat a run that has finished once, unless it never came to the leaf. */
static void
repeat(const QbReplay *replay, const QbLayout *layout, Oid leaf,
	   Series *series)
{
	int wanted = Min(qb_timings_runs_wanted(series->whole.best_ms), MAX_RUNS);

	for (int i = 1; i < wanted && series->part.buffers > 0; i++)
		run_once(replay, layout, leaf,
				 qb_timings_cut_off(series->whole.best_ms), series);
}

static bool
plans_differ(const QbReplay *replay, const QbLayout *layout)
{
	PlannedStmt *published = qb_replay_plan(replay, &published_layout);
	PlannedStmt *other = qb_replay_plan(replay, layout);

	return published != NULL && other != NULL &&
		   qb_replay_plan_signature(published) !=
			   qb_replay_plan_signature(other);
}

/* Measure in the old order.  Returns false if the exemplar tells nothing. */
static bool
probe_before(const QbOrderingJudge *judge, Probe *probe, Oid leaf)
{
	QbReplay *replay = qb_replay_prepare(probe->statement, probe->exemplar);
	double limit_ms =
		qb_timings_cut_off(2 * probe->exemplar->elapsed_ms + 500);
	Series published = {0};
	QbMeasurement unused;

	if (replay->cannot_run != NULL)
		return false;

	probe->layout = &judge->with_set;
	if (run_once(replay, probe->layout, leaf, limit_ms, &probe->before))
	{
		repeat(replay, probe->layout, leaf, &probe->before);
		limit_ms = qb_timings_cut_off(probe->before.whole.best_ms);
	}
	probe->published_ms = probe->before.whole.best_ms;

	if (plans_differ(replay, probe->layout))
	{
		if (run_once(replay, &published_layout, leaf, limit_ms, &published) &&
			published.whole.best_ms < probe->before.whole.best_ms)
		{
			probe->layout = &published_layout;
			repeat(replay, probe->layout, leaf, &published);
			probe->before = published;
		}
		probe->published_ms = published.whole.best_ms;
	}
	if (probe->before.whole.count == 0 || probe->before.part.buffers <= 0)
		return false;

	qb_answer_run(replay, probe->layout,
				  qb_timings_cut_off(probe->before.whole.best_ms), &unused,
				  &probe->answer);
	return true;
}

/* Zero if it cannot be planned. */
static Cost
estimate(const QbStatement *statement, const QbExemplar *exemplar,
		 const QbLayout *layout)
{
	PlannedStmt *plan =
		qb_replay_plan(qb_replay_prepare(statement, exemplar), layout);

	return plan != NULL ? plan->planTree->total_cost : 0;
}

static void
add_forecast(QbOrderingJudge *judge, const Probe *probe, Cost cost)
{
	Forecast *forecast = palloc(sizeof(Forecast));

	*forecast = (Forecast){probe->statement, probe->exemplar, cost};
	judge->forecasts = lappend(judge->forecasts, forecast);
}

static bool
is_forecast_to_lose(const QbOrderingJudge *judge, const Forecast *forecast)
{
	return estimate(forecast->statement, forecast->exemplar,
					&judge->with_set) > forecast->cost * UNSUPPORTED_RATIO;
}

static char *
check_repayment(QbOrderingJudge *judge, double weekly_ms, double rewrite_ms)
{
	char *shortfall = qb_ordering_shortfall(weekly_ms, rewrite_ms);

	judge->lacks_calls = shortfall != NULL;
	return shortfall;
}

/* Spare the rewrite if it could not pay even by making every scan free. */
static char *
find_early_objection(QbOrderingJudge *judge, Oid leaf)
{
	double rewrite_ms =
		judge->ordering->estimated_build_ms * (double) qb_table_bytes(leaf) /
		(double) Max(qb_table_bytes(judge->ordering->relid), 1);
	double longest_ms = 0;
	double weekly_ms = 0;

	if (!judge->needs_gain)
		return NULL;
	if (judge->probes == NIL)
		return "no statement that reads it can be replayed, and an ordering "
			   "cannot be undone";

	foreach_ptr(Probe, probe, judge->probes)
	{
		double ms = probe->before.part.best_ms;

		longest_ms = Max(longest_ms, ms);
		weekly_ms += ms * qb_ordering_weekly_calls(probe->statement,
												   judge->cycle->started_at);
	}
	if (longest_ms < QB_ORDERING_MIN_GAIN_MS)
		return psprintf("too little gain: no call spends %.2f ms on the table",
						QB_ORDERING_MIN_GAIN_MS);
	return check_repayment(judge, weekly_ms, rewrite_ms);
}

static bool
measure_before(Oid leaf, void *arg)
{
	QbOrderingJudge *judge = arg;
	MemoryContext scratch = AllocSetContextCreate(
		CurrentMemoryContext, "query_booster probe", ALLOCSET_DEFAULT_SIZES);
	MemoryContext previous = MemoryContextSwitchTo(judge->context);

	judge->probes = judge->forecasts = NIL;
	judge->serves.count = 0;
	judge->before_ms = judge->after_ms = 0;
	foreach_ptr(QbStatement, statement, judge->statements)
	{
		double spent_ms = 0;

		foreach_ptr(QbExemplar, exemplar, statement->exemplars)
		{
			Probe *probe = palloc0(sizeof(Probe));
			bool useful;
			Cost cost = 0;

			probe->statement = statement;
			probe->exemplar = exemplar;
			MemoryContextSwitchTo(scratch);
			useful = probe_before(judge, probe, leaf);
			if (probe->before.whole.count == 0)
				cost = estimate(statement, exemplar, &published_layout);
			MemoryContextSwitchTo(judge->context);
			MemoryContextReset(scratch);

			if (useful)
				judge->probes = lappend(judge->probes, probe);
			else if (cost > 0)
				add_forecast(judge, probe, cost);
			spent_ms += probe->before.whole.best_ms;
			if (spent_ms > STATEMENT_BUDGET_MS)
				break;
		}
	}
	judge->objection = find_early_objection(judge, leaf);
	judge->measured_at = GetCurrentTimestamp();
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(scratch);
	return judge->objection == NULL;
}

static bool
exceeds(const QbTimings *slow, const QbTimings *fast, double ratio)
{
	if (slow->buffers <= fast->buffers * QB_LOSS_RATIO)
		ratio = Max(ratio, UNSUPPORTED_RATIO);
	return qb_timings_exceed(slow, fast, ratio);
}

/* Is it slower than before, and not just less fast than the set makes it? */
static bool
loses(const Probe *probe)
{
	const Series *after = &probe->after;

	return exceeds(&after->part, &probe->before.part, QB_LOSS_RATIO) &&
		   after->part.best_ms - probe->before.part.best_ms > MIN_LOSS_MS &&
		   after->whole.best_ms > probe->published_ms;
}

static bool
reads_more(const Probe *probe)
{
	return probe->after.part.buffers >
		   probe->before.part.buffers * QB_LOSS_RATIO;
}

static Series
run_series(const QbReplay *replay, const QbLayout *layout, Oid leaf,
		   double limit_ms)
{
	Series series = {0};

	/* The first run finds the new files cold. */
	for (int attempt = 0; attempt < 2; attempt++)
	{
		if (run_once(replay, layout, leaf, limit_ms, &series))
		{
			repeat(replay, layout, leaf, &series);
			break;
		}
	}
	return series;
}

static void
time_after(QbOrderingJudge *judge, const QbReplay *replay, Probe *probe,
		   Oid leaf)
{
	double limit_ms = qb_timings_cut_off(probe->before.whole.best_ms);
	Series other;

	probe->after = run_series(replay, &judge->with_set, leaf, limit_ms);

	/* With no more buffers read, a loss is likelier to be a busy spell. */
	for (int i = 0; i < DOUBT_RUNS && loses(probe) && !reads_more(probe); i++)
	{
		if (judge->pauses++ < MAX_PAUSES)
			qb_step_sleep(DOUBT_PAUSE_MS);
		run_once(replay, &judge->with_set, leaf, limit_ms, &probe->after);
	}

	if (!loses(probe))
		return;

	/* A shield can spare it the set.  If not, this is a second chance. */
	other = run_series(replay, &published_layout, leaf, limit_ms);
	if (other.whole.count > 0 &&
		other.whole.best_ms < probe->after.whole.best_ms)
		probe->after = other;
}

static char *
fault_under(const Probe *probe, const QbReplay *replay, const QbLayout *layout)
{
	QbMeasurement unused;
	QbAnswer answer;

	qb_answer_run(replay, layout, qb_timings_cut_off(probe->published_ms),
				  &unused, &answer);
	if (answer.sqlstate == 0)
		answer.sqlstate = probe->after.sqlstate;
	return qb_answer_fault(&probe->answer, &answer);
}

/* Measure in the new order.  Returns an objection other than its time. */
static char *
probe_after(QbOrderingJudge *judge, Probe *probe, Oid leaf)
{
	QbReplay *replay = qb_replay_prepare(probe->statement, probe->exemplar);
	double compile_ms;
	char *fault;

	time_after(judge, replay, probe, leaf);

	/* The rest of the set may yet be rejected. */
	fault = fault_under(probe, replay, &judge->with_set);
	if (fault == NULL && plans_differ(replay, &judge->with_set))
		fault = fault_under(probe, replay, &published_layout);
	if (fault == NULL && replay->cannot_run != NULL)
		fault = "could no longer be run";
	if (fault != NULL)
		return psprintf("another outcome: a statement %s in the new order",
						fault);

	compile_ms =
		qb_jit_cost_after(probe->before.compile_ms, probe->after.compile_ms);
	if (compile_ms > 0 && probe->after.whole.best_ms + compile_ms >
							  probe->published_ms * QB_LOSS_RATIO)
		return "slower: in the new order a statement would lose more to JIT "
			   "compilation than it gains";
	return NULL;
}

/* Add up one statement's probes.  Returns the time that it saves a week. */
static double
weigh_statement(QbOrderingJudge *judge, const QbStatement *statement)
{
	double gain_ratio = qb_timings_gain_ratio(qb_min_gain);
	double before_ms = 0;
	double after_ms = 0;
	bool gains = false;
	bool suffers = false;
	int count = 0;

	foreach_ptr(Probe, probe, judge->probes)
	{
		const QbTimings *before = &probe->before.part;
		const QbTimings *after = &probe->after.part;

		if (probe->statement != statement)
			continue;
		count++;
		before_ms += before->best_ms;
		after_ms += after->best_ms;
		gains |= exceeds(before, after, gain_ratio);
		suffers |= exceeds(after, before, QB_LOSS_RATIO);
	}
	if (gains && before_ms >= after_ms * gain_ratio &&
		before_ms - after_ms >= QB_ORDERING_MIN_GAIN_MS * count)
	{
		qb_shapes_add(&judge->serves, statement->key.shape);
		judge->before_ms += before_ms / count;
		judge->after_ms += after_ms / count;
	}
	if (!gains && !suffers)
		return 0;
	return (before_ms - after_ms) *
		   qb_ordering_weekly_calls(statement, judge->cycle->started_at);
}

static char *
find_objection(QbOrderingJudge *judge, Oid leaf)
{
	MemoryContext scratch = AllocSetContextCreate(
		CurrentMemoryContext, "query_booster probe", ALLOCSET_DEFAULT_SIZES);
	double rewrite_ms = (double) TimestampDifferenceMilliseconds(
		judge->measured_at, GetCurrentTimestamp());
	const Probe *loser = NULL;
	double saved_ms = 0;

	foreach_ptr(Forecast, forecast, judge->forecasts)
		if (is_forecast_to_lose(judge, forecast))
			return "slower: the planner expects a statement that cannot be replayed to lose in the new order";

	foreach_ptr(Probe, probe, judge->probes)
	{
		const char *objection;

		MemoryContextSwitchTo(scratch);
		objection = probe_after(judge, probe, leaf);
		MemoryContextSwitchTo(judge->context);
		if (objection != NULL)
			return pstrdup(objection);
		MemoryContextReset(scratch);

		/* A loss that buffers bear out settles it; one in doubt does not. */
		if (loses(probe))
			loser = probe;
		if (loser == probe && reads_more(probe))
			break;
	}
	judge->in_doubt = loser != NULL && !reads_more(loser);
	if (loser != NULL)
		return psprintf(
			"slower: in the new order a statement took %.3f ms and read %.0f buffers, against %.3f ms and %.0f buffers",
			loser->after.part.best_ms, loser->after.part.buffers,
			loser->before.part.best_ms, loser->before.part.buffers);

	foreach_ptr(QbStatement, statement, judge->statements)
		saved_ms += weigh_statement(judge, statement);
	if (!judge->needs_gain)
		return NULL;
	if (judge->serves.count == 0)
		return psprintf("no clear gain: no statement was faster in the new "
						"order by query_booster.min_gain and by %.2f ms",
						QB_ORDERING_MIN_GAIN_MS);
	if (saved_ms <= 0)
		return "no clear gain: some statements gained less than others lost";
	return check_repayment(judge, saved_ms, rewrite_ms);
}

static bool
approve(Oid leaf, void *arg)
{
	QbOrderingJudge *judge = arg;
	MemoryContext previous = MemoryContextSwitchTo(judge->context);

	judge->objection = find_objection(judge, leaf);
	if (judge->objection == NULL)
		judge->doubt = qb_ordering_fresh_doubt(judge->cycle, judge->ordering);
	if (judge->objection == NULL && judge->doubt == NULL)
		judge->doubt = qb_ordering_standby_obstacle(leaf);
	MemoryContextSwitchTo(previous);
	if (judge->objection != NULL || judge->doubt != NULL)
		return false;

	if (judge->ordering->state != QB_STATE_ACTIVE)
		qb_ordering_files_note(judge->ordering->id, leaf);
	return true;
}

QbOrderingJudge *
qb_ordering_judge_create(const QbCycle *cycle, QbOptimization *ordering,
						 List *companions)
{
	QbOrderingJudge *judge = palloc0(sizeof(QbOrderingJudge));

	judge->callbacks = (QbReorderJudge){measure_before, approve, judge};
	judge->context = CurrentMemoryContext;
	judge->cycle = cycle;
	judge->ordering = ordering;
	judge->statements = qb_links_affected(cycle, list_make1(ordering));
	judge->needs_gain =
		!ordering->by_person || ordering->state == QB_STATE_ACTIVE;
	foreach_ptr(QbOptimization, companion, companions)
		judge->with_set.shown =
			lappend_int(judge->with_set.shown, companion->id);
	return judge;
}
