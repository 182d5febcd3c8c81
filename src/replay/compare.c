/*
 * compare.c
 *	  Measuring one statement under two layouts.
 *
 * Each exemplar is planned both ways and run only if the plans differ.  The
 * two plans first race, so that a far slower one is cut off.  If that leaves
 * doubt they take turns, the quicker the statement the more often.  Then
 * their outcomes are compared: a plan that is quick but wrong is no gain.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "base/compat.h"
#include "registry/mark.h"
#include "replay/answer.h"
#include "replay/compare.h"
#include "replay/jit_cost.h"

/* Once a statement has taken this long, plans already seen are passed over. */
#define STATEMENT_BUDGET_MS 3000.0

/* Beside this, what a first run spends on warming up is small. */
#define SURELY_WARM_MS 500.0

/* This ratio, in both time and buffers, needs no repeats. */
#define OBVIOUS_RATIO 2.0

/* For a difference that would matter, but may be noise. */
#define RUNS_IN_DOUBT 5

/* What one exemplar must lose to outweigh a gain on the others. */
#define OUTLIER_LOSS_RATIO 1.5
#define OUTLIER_LOSS_SHARE 0.05

/* For its rows, a plan gets this many times its recorded time, and this. */
#define ANSWER_PATIENCE_RATIO 4
#define ANSWER_PATIENCE_MS 2000.0

/* Estimates of JIT's time this far apart are for different levels of it. */
#define MORE_JIT_RATIO 4

/* No smaller loss is worth acting on. */
#define MIN_LOSS_MS 0.05
#define MIN_EXTRA_BUFFERS 64

struct QbComparer
{
	MemoryContext context;
	HTAB *plans; /* PlanRuns */
};

typedef struct PlanKey
{
	const QbExemplar *exemplar;
	uint64 signature;
} PlanKey;

typedef struct PlanRuns
{
	PlanKey key;
	QbTimings timings;
	double compile_ms;
	QbAnswer answer;		 /* the latest */
	double answer_waited_ms; /* the longest wait for one, in vain */
	bool failed;
} PlanRuns;

/* One exemplar under the two layouts. */
typedef struct Duel
{
	const QbQuestion *question;
	const QbReplay *replay;
	const QbReplay *replay_before;
	PlanRuns *before;
	PlanRuns *after;
} Duel;

QbComparer *
qb_compare_create(void)
{
	QbComparer *comparer = palloc(sizeof(QbComparer));
	HASHCTL control = {.keysize = sizeof(PlanKey),
					   .entrysize = sizeof(PlanRuns),
					   .hcxt = CurrentMemoryContext};

	comparer->context = CurrentMemoryContext;
	comparer->plans = hash_create("query_booster runs", 64, &control,
								  HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	return comparer;
}

/* Find the runs of this plan, and note in outcome what it reads. */
static PlanRuns *
look_up_plan(QbComparer *comparer, const QbExemplar *exemplar,
			 const PlannedStmt *plan, QbOutcome *outcome)
{
	List *indexes = qb_replay_plan_indexes(plan);
	MemoryContext previous;
	PlanRuns *runs;
	PlanKey key;
	bool found;

	memset(&key, 0, sizeof(key));
	key.exemplar = exemplar;
	key.signature = qb_replay_plan_signature(plan);
	runs = hash_search(comparer->plans, &key, HASH_ENTER, &found);
	if (!found)
		*runs =
			(PlanRuns){.key = key, .compile_ms = qb_jit_cost_estimate(plan)};

	foreach_oid(index, indexes)
	{
		QbMark *mark;

		if (list_member_oid(outcome->indexes, index))
			continue;
		mark = qb_mark_read(RelationRelationId, index);
		previous = MemoryContextSwitchTo(comparer->context);
		outcome->indexes = lappend_oid(outcome->indexes, index);
		if (mark != NULL)
			outcome->optimizations =
				list_append_unique_int(outcome->optimizations, mark->id);
		MemoryContextSwitchTo(previous);
	}
	return runs;
}

/* Run a plan, and note its outcome but not its time. */
static QbMeasurement
run_plan(const Duel *duel, PlanRuns *runs, double limit_ms)
{
	bool is_after = runs == duel->after;
	QbMeasurement result;
	QbAnswer answer;

	runs->failed = !qb_answer_run(
		is_after ? duel->replay : duel->replay_before,
		is_after ? &duel->question->after : &duel->question->before, limit_ms,
		&result, &answer);
	if (!result.cut_off)
		runs->answer = answer;
	return result;
}

static void
run_once(const Duel *duel, PlanRuns *runs, double limit_ms)
{
	QbMeasurement result;

	if (runs->failed)
		return;
	result = run_plan(duel, runs, limit_ms);
	if (!runs->failed)
		qb_timings_add(&runs->timings,
					   result.cut_off ? Max(result.ms, limit_ms) : result.ms,
					   result.buffers, result.cut_off);
}

/* One side's runs, with what JIT would cost it beyond the other side. */
static QbTimings
timings_of(const Duel *duel, const PlanRuns *runs)
{
	double before_ms = duel->before->compile_ms;
	double after_ms = duel->after->compile_ms;

	return qb_timings_plus(&runs->timings,
						   runs == duel->after
							   ? qb_jit_cost_after(before_ms, after_ms)
							   : qb_jit_cost_before(before_ms, after_ms));
}

/* Does the plan finish in time?  Runs it unless that is known. */
static bool
finishes(const Duel *duel, PlanRuns *runs, double limit_ms)
{
	if (runs->timings.count == 0 && runs->timings.best_ms < limit_ms)
		run_once(duel, runs, limit_ms);
	return runs->timings.count > 0;
}

/* How long one plan may run, given that its rival has finished. */
static double
time_allowed(const Duel *duel, const PlanRuns *runs)
{
	double rival_ms =
		timings_of(duel, runs == duel->after ? duel->before : duel->after)
			.best_ms;

	if (runs == duel->before)
		return qb_timings_cut_off(rival_ms + duel->question->patience_ms / 2);
	if (duel->question->gain_or_nothing)
		return rival_ms < SURELY_WARM_MS
				   ? rival_ms + 1
				   : rival_ms * (1 - duel->question->min_gain);
	return qb_timings_cut_off(rival_ms);
}

/*
 * Get at least one of the plans to finish, and the other to fall far behind.
 */
static bool
race(const Duel *duel)
{
	PlanRuns *first = duel->after;
	PlanRuns *second = duel->before;
	double limit_ms = qb_timings_cut_off(duel->replay->exemplar->elapsed_ms);

	if (second->timings.count > 0 || duel->question->gain_or_nothing)
	{
		first = duel->before;
		second = duel->after;
	}
	while (!first->failed && !second->failed)
	{
		if (finishes(duel, first, limit_ms))
		{
			finishes(duel, second, time_allowed(duel, second));
			return !second->failed;
		}
		if (finishes(duel, second, limit_ms))
		{
			finishes(duel, first, time_allowed(duel, first));
			return !first->failed;
		}
		if (limit_ms >= QB_MAX_RUN_MS || duel->question->gain_or_nothing)
			break;
		limit_ms = Min(4 * limit_ms, QB_MAX_RUN_MS);
	}
	return false;
}

/* Would more runs tell us nothing new? */
static bool
is_settled(const Duel *duel)
{
	QbTimings before = timings_of(duel, duel->before);
	QbTimings after = timings_of(duel, duel->after);
	bool gaining = after.best_ms < before.best_ms;
	const QbTimings *slow = gaining ? &before : &after;
	const QbTimings *fast = gaining ? &after : &before;
	int slow_runs = slow->count + slow->cut_offs;
	int wanted = qb_timings_runs_wanted(slow->best_ms + fast->best_ms);
	bool far_apart = slow->best_ms >= fast->best_ms * OBVIOUS_RATIO;
	bool reads_more = slow->buffers >= fast->buffers * OBVIOUS_RATIO;
	bool was_as_slow = duel->replay->exemplar->elapsed_ms > slow->best_ms;

	if (duel->question->gain_or_nothing && (!gaining || after.count == 0))
		return after.count + after.cut_offs >= Min(wanted - 1, 2);
	if (fast->count == 0)
		return true;

	/* A first run may be cold, and any one run may have been held up. */
	if (slow->count == 0)
		return slow_runs >=
			   (gaining && reads_more && was_as_slow ? 1 : Min(wanted, 3));
	if (far_apart && reads_more)
		wanted = Min(wanted, 2);
	else if (slow->best_ms > fast->best_ms * QB_LOSS_RATIO &&
			 !qb_timings_exceed(slow, fast, QB_LOSS_RATIO))
		wanted = Max(wanted, RUNS_IN_DOUBT);
	else if (!far_apart && slow->best_ms > fast->best_ms * QB_LOSS_RATIO)
		wanted = Max(wanted, reads_more ? 2 : 3);
	return slow_runs >= wanted && fast->count + fast->cut_offs >= wanted;
}

static bool
measure(const Duel *duel)
{
	if (!race(duel))
		return false;

	for (int turn = 0; turn < QB_MAX_RUNS && !is_settled(duel); turn++)
	{
		run_once(duel, duel->after, time_allowed(duel, duel->after));
		run_once(duel, duel->before, time_allowed(duel, duel->before));
	}
	return !duel->before->failed && !duel->after->failed;
}

/* Has this pair of plans been measured, if with other constants? */
static bool
has_like(List *duels, const Duel *duel)
{
	foreach_ptr(Duel, other, duels)
		if (other->before->key.signature == duel->before->key.signature &&
			other->after->key.signature == duel->after->key.signature)
			return true;
	return false;
}

static void
add_share(QbOutcome *outcome, const Duel *duel, const PlanRuns *runs,
		  int exemplars)
{
	outcome->ms += timings_of(duel, runs).best_ms / exemplars;
	outcome->replay_ms += runs->timings.best_ms / exemplars;
	outcome->compile_ms += runs->compile_ms / exemplars;
	outcome->buffers += runs->timings.buffers / exemplars;
	outcome->cut_off |= runs->timings.count == 0;
}

static void
conclude(QbComparison *result, List *duels, double min_gain)
{
	const QbOutcome *before = &result->before;
	const QbOutcome *after = &result->after;
	double gain_ratio = qb_timings_gain_ratio(min_gain);
	double loss_ratio = QB_LOSS_RATIO;
	double min_loss_ms = MIN_LOSS_MS;
	int gaining = 0;

	foreach_ptr(Duel, duel, duels)
	{
		QbTimings old = timings_of(duel, duel->before);
		QbTimings new = timings_of(duel, duel->after);

		add_share(&result->before, duel, duel->before, list_length(duels));
		add_share(&result->after, duel, duel->after, list_length(duels));
		gaining += qb_timings_exceed(&old, &new, gain_ratio);
	}
	result->measured = true;
	result->gains = gaining > 0 && before->ms >= after->ms * gain_ratio;
	result->gains_always = gaining == list_length(duels);

	if (result->gains)
	{
		loss_ratio = OUTLIER_LOSS_RATIO;
		min_loss_ms =
			Max(min_loss_ms, (before->ms - after->ms) * OUTLIER_LOSS_SHARE);
	}
	foreach_ptr(Duel, duel, duels)
	{
		QbTimings old = timings_of(duel, duel->before);
		QbTimings new = timings_of(duel, duel->after);

		if (new.best_ms - old.best_ms >= min_loss_ms &&
			qb_timings_exceed(&new, &old, loss_ratio))
			result->loses = true;
	}
	result->loses_overall =
		result->loses && after->ms >= before->ms * gain_ratio;
	result->only_reads_more =
		!before->cut_off && after->ms >= before->ms &&
		after->buffers > before->buffers * OBVIOUS_RATIO + MIN_EXTRA_BUFFERS;
}

/* Run a plan for its outcome, unless that is known.  Returns the time. */
static double
complete_answer(const Duel *duel, PlanRuns *runs, double limit_ms)
{
	QbMeasurement result;

	if (runs->failed || runs->answer.has_rows ||
		runs->answer_waited_ms >= limit_ms)
		return 0;
	result = run_plan(duel, runs, limit_ms);
	if (result.cut_off)
		runs->answer_waited_ms = limit_ms;
	return result.ms;
}

/* Take both outcomes anew, under this snapshot.  Is there still a fault? */
static bool
fault_recurs(const Duel *duel)
{
	bool before_ends = duel->before->answer.has_rows;

	duel->before->answer = duel->after->answer = (QbAnswer){0};
	run_plan(duel, duel->after, QB_MAX_RUN_MS);
	if (before_ends)
		run_plan(duel, duel->before, QB_MAX_RUN_MS);
	return qb_answer_fault(&duel->before->answer, &duel->after->answer) !=
		   NULL;
}

/*
 * The outcomes at hand may be from different snapshots.  A fault counts only
 * if it shows under one, and each plan then agrees with itself.
 */
static bool
has_fault(const Duel *duel)
{
	const QbAnswer *before = &duel->before->answer;
	const QbAnswer *after = &duel->after->answer;
	QbAnswer first_before;
	QbAnswer first_after;

	if (qb_answer_fault(before, after) == NULL || !fault_recurs(duel))
		return false;
	first_before = *before;
	first_after = *after;
	return fault_recurs(duel) &&
		   !qb_answer_has_other_rows(&first_before, before) &&
		   !qb_answer_has_other_rows(&first_after, after);
}

static void
note_fault(const QbComparer *comparer, QbComparison *result,
		   const QbAnswer *before, const QbAnswer *after)
{
	result->fault =
		MemoryContextStrdup(comparer->context, qb_answer_fault(before, after));
	result->other_rows = qb_answer_has_other_rows(before, after);
}

static void
compare_outcomes(const QbComparer *comparer, List *duels, QbComparison *result)
{
	double spent_ms = 0;

	foreach_ptr(Duel, duel, duels)
	{
		const QbQuestion *question = duel->question;
		PlanRuns *before = duel->before;
		PlanRuns *after = duel->after;
		double limit_ms =
			Min(ANSWER_PATIENCE_RATIO * duel->replay->exemplar->elapsed_ms +
					ANSWER_PATIENCE_MS,
				QB_MAX_RUN_MS);

		if (before->failed || question->errors_only)
			complete_answer(duel, after, limit_ms);
		if (after->failed)
			complete_answer(duel, before, QB_MAX_RUN_MS);
		else if (question->ignore_rows || question->gain_or_nothing ||
				 question->errors_only)
			continue;
		else if (after->answer.has_rows && spent_ms < STATEMENT_BUDGET_MS)
			spent_ms += complete_answer(duel, before, limit_ms);

		if (!result->other_rows && has_fault(duel))
			note_fault(comparer, result, &before->answer, &after->answer);
		if (before->answer.sqlstate != 0)
			result->before.sqlstate = before->answer.sqlstate;
		if (after->answer.sqlstate != 0)
			result->after.sqlstate = after->answer.sqlstate;
	}
}

static const QbReplay *
make_generic(const QbReplay *replay)
{
	QbReplay *copy = palloc(sizeof(QbReplay));
	QbExemplar *exemplar = palloc(sizeof(QbExemplar));

	*exemplar = *replay->exemplar;
	exemplar->generic_plan = true;
	*copy = *replay;
	copy->exemplar = exemplar;
	return copy;
}

static void
describe_plan(const QbComparer *comparer, const PlannedStmt *plan,
			  QbOutcome *outcome)
{
	outcome->outline =
		MemoryContextStrdup(comparer->context, qb_replay_plan_outline(plan));
	outcome->uses_jit = qb_jit_cost_estimate(plan) > 0;
}

/* Plan one exemplar both ways.  Returns NULL unless the plans differ. */
static Duel *
plan_exemplar(QbComparer *comparer, const QbQuestion *question,
			  const QbExemplar *exemplar, QbComparison *result)
{
	Duel *duel = palloc(sizeof(Duel));
	PlannedStmt *before;
	PlannedStmt *after;
	QbAnswer planning = {0};

	duel->question = question;
	duel->replay = qb_replay_prepare(question->statement, exemplar);
	if (duel->replay->cannot_plan != NULL)
		return NULL;
	duel->replay_before =
		question->generic_before ? make_generic(duel->replay) : duel->replay;
	before = qb_replay_plan(duel->replay_before, &question->before);
	after =
		qb_replay_try_plan(duel->replay, &question->after, &planning.sqlstate);
	if (before != NULL && planning.sqlstate != 0)
		note_fault(comparer, result, &(QbAnswer){0}, &planning);
	if (before == NULL || after == NULL)
		return NULL;

	duel->before = look_up_plan(comparer, exemplar, before, &result->before);
	duel->after = look_up_plan(comparer, exemplar, after, &result->after);
	if (!result->planned || (!result->differs && duel->before != duel->after))
	{
		describe_plan(comparer, before, &result->before);
		describe_plan(comparer, after, &result->after);
	}
	result->planned = true;
	result->differs |= duel->before != duel->after;
	return duel->before != duel->after ? duel : NULL;
}

QbComparison *
qb_compare(QbComparer *comparer, const QbQuestion *question)
{
	QbComparison *result =
		MemoryContextAllocZero(comparer->context, sizeof(QbComparison));
	MemoryContext scratch = AllocSetContextCreate(
		CurrentMemoryContext, "query_booster compare", ALLOCSET_DEFAULT_SIZES);
	MemoryContext previous = MemoryContextSwitchTo(scratch);
	List *tried = NIL;
	List *duels = NIL; /* those of them that were measured */
	double spent_ms = 0;

	foreach_ptr(QbExemplar, exemplar, question->statement->exemplars)
	{
		Duel *duel = plan_exemplar(comparer, question, exemplar, result);
		bool measured;

		if (duel == NULL || question->plan_only)
			continue;
		if (duel->replay->cannot_run != NULL)
		{
			result->starts_compiling |=
				duel->after->compile_ms >
				duel->before->compile_ms * MORE_JIT_RATIO;
			continue;
		}
		if (spent_ms > STATEMENT_BUDGET_MS && !exemplar->failed &&
			has_like(duels, duel))
			continue;
		tried = lappend(tried, duel);
		if (question->errors_only)
			continue;
		measured = measure(duel);
		spent_ms +=
			duel->before->timings.best_ms + duel->after->timings.best_ms;
		if (measured)
			duels = lappend(duels, duel);
		else if (spent_ms >= QB_MAX_RUN_MS)
			break;

		if (question->gain_or_nothing &&
			(duel->after->timings.count == 0 ||
			 timings_of(duel, duel->after).best_ms >=
				 timings_of(duel, duel->before).best_ms))
			break;
	}
	if (duels != NIL)
		conclude(result, duels, question->min_gain);
	compare_outcomes(comparer, tried, result);
	if (result->fault != NULL || result->starts_compiling)
	{
		result->gains = result->gains_always = false;
		result->loses = result->loses_overall = true;
	}

	MemoryContextSwitchTo(previous);
	MemoryContextDelete(scratch);
	return result;
}

char *
qb_compare_describe_loss(const QbComparison *found)
{
	const QbOutcome *with = &found->after;
	const QbOutcome *without = &found->before;
	char *figures;

	if (found->fault != NULL)
		return psprintf("a statement %s with it", found->fault);
	if (found->starts_compiling)
		return "a statement that cannot be replayed would spend more time on "
			   "JIT compilation with it";

	figures = psprintf(
		"a statement took %s%.3f ms and read %.0f buffers with it, against "
		"%.3f ms and %.0f buffers without",
		with->cut_off ? "over " : "", with->replay_ms, with->buffers,
		without->replay_ms, without->buffers);
	if (with->compile_ms <= without->compile_ms)
		return figures;
	return psprintf(
		"%s, and would spend about %.0f ms more on JIT compilation", figures,
		with->compile_ms - without->compile_ms);
}
