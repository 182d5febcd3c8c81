/*
 * judge.c
 *	  Deciding by measurement which of a set of indexes earn their keep.
 *
 * The set is first measured as a whole, since the arms of an OR and the sides
 * of a join only help together, and a statement that loses is shielded until
 * it no longer does.  Then each member is hidden in turn to see what it adds.
 * One that adds too little is out before the next is looked at, so of two
 * that can stand in for each other the smaller stays.
 *
 * A new error is a loss like any other.  An index with which a statement has
 * other rows is out at once, since statements that we do not know would too.
 */
#include "postgres.h"

#include <float.h>

#include "base/compat.h"
#include "base/progress.h"
#include "base/settings.h"
#include "registry/mark.h"
#include "worker/failure.h"
#include "worker/judge_internal.h"
#include "worker/links.h"

#define MAX_PASSES 3

/* What hiding one member showed, over all statements. */
typedef struct Contribution
{
	bool used;
	double saved_ms;  /* in the calls recorded so far */
	double best_gain; /* as a share of a statement's time */
} Contribution;

static bool
is_shielded(const QbMember *member, const QbStatement *statement)
{
	return qb_shapes_contain(&member->verdict.shields, statement->key.shape);
}

/*
 * What the statement would see if the set were published as it stands, but
 * with one member shielded or one removed.  Removal brings back whatever that
 * member replaces.
 */
static QbLayout
layout_for(const QbJudge *judge, const QbStatement *statement,
		   const QbMember *shielded, const QbMember *removed)
{
	QbLayout layout = {0};

	foreach_ptr(QbMember, member, judge->members)
	{
		int id = member->verdict.optimization->id;
		bool is_out = member->verdict.rejected || member == removed;

		if (is_out || member == shielded || is_shielded(member, statement))
			layout.hidden = lappend_int(layout.hidden, id);
		else
			layout.shown = lappend_int(layout.shown, id);
		if (!is_out)
			layout.hidden =
				list_concat(layout.hidden, member->verdict.replaces);
	}
	return layout;
}

QbLayout
qb_judge_layout(const QbJudge *judge, const QbStatement *statement)
{
	return layout_for(judge, statement, NULL, NULL);
}

static QbComparison *
compare(const QbJudge *judge, const QbStatement *statement, QbLayout before,
		QbLayout after)
{
	QbQuestion question = {.statement = statement,
						   .before = before,
						   .after = after,
						   .min_gain = qb_min_gain};

	return qb_task_compare(judge->comparer, &question);
}

/* Could the member be shaping this statement's plan? */
static bool
is_visible(const QbMember *member, const QbStanding *standing)
{
	return !member->verdict.rejected &&
		   !is_shielded(member, standing->statement) &&
		   qb_statement_touches(standing->statement,
								member->verdict.optimization->relid);
}

/* Statistics show in no plan, so they count as used wherever they apply. */
static bool
is_used(const QbMember *member, const QbStanding *standing)
{
	const QbOptimization *optimization = member->verdict.optimization;

	if (!QB_KIND_IS_INDEX(optimization->kind))
		return is_visible(member, standing);
	return !member->verdict.rejected &&
		   list_member_int(standing->comparison->after.optimizations,
						   optimization->id);
}

static void
shield(QbMember *member, const QbStatement *statement,
	   const QbComparison *found)
{
	qb_shapes_add(&member->verdict.shields, statement->key.shape);
	member->harm = qb_compare_describe_loss(found);
	member->harm_kind =
		found->fault != NULL ? "another outcome" : "slower or reads more";
}

/* Keep what the set was to replace, if the losing statement relied on it. */
static bool
spare_replaced(QbJudge *judge, const QbStanding *standing)
{
	bool spared = false;

	foreach_ptr(QbMember, member, judge->members)
	{
		List *rest =
			list_difference_int(member->verdict.replaces,
								standing->comparison->before.optimizations);

		spared |= list_length(rest) < list_length(member->verdict.replaces);
		member->verdict.replaces = rest;
	}
	return spared;
}

/* The member without which a losing statement does best, or NULL. */
static QbMember *
find_culprit(const QbJudge *judge, const QbStanding *standing)
{
	const QbStatement *statement = standing->statement;
	List *suspects = NIL;
	QbMember *culprit = NULL;
	double best_ratio = 0;

	foreach_ptr(QbMember, member, judge->members)
		if (is_used(member, standing) && !is_shielded(member, statement))
			suspects = lappend(suspects, member);

	/* An index can also mislead the planner by its statistics alone. */
	if (suspects == NIL)
		foreach_ptr(QbMember, member, judge->members)
			if (is_visible(member, standing))
				suspects = lappend(suspects, member);
	if (list_length(suspects) == 1)
		return linitial(suspects);

	foreach_ptr(QbMember, member, suspects)
	{
		QbComparison *rest =
			compare(judge, statement, judge->without,
					layout_for(judge, statement, member, NULL));
		double ratio = rest->measured ? rest->after.ms / rest->before.ms : 1;

		if (rest->fault != NULL || rest->starts_compiling)
			ratio = DBL_MAX;
		if (culprit == NULL || ratio < best_ratio)
		{
			culprit = member;
			best_ratio = ratio;
		}
	}
	return culprit;
}

/* Does the statement have other rows with this member alone? */
static bool
changes_rows(const QbJudge *judge, const QbStatement *statement,
			 const QbMember *member)
{
	int id = member->verdict.optimization->id;
	QbLayout alone = {
		.shown = list_make1_int(id),
		.hidden = list_delete_int(list_copy(judge->without.hidden), id)};

	return compare(judge, statement, judge->without, alone)->other_rows;
}

/*
 * Reject the indexes that give the statement other rows; or all that it reads,
 * if none does so alone.  Returns false if it reads none.
 */
static bool
reject_for_rows(QbJudge *judge, const QbStanding *standing)
{
	const QbComparison *found = standing->comparison;
	List *suspects = NIL;
	List *culprits = NIL;

	foreach_ptr(QbMember, member, judge->members)
		if (!member->verdict.rejected &&
			list_member_int(found->after.optimizations,
							member->verdict.optimization->id))
			suspects = lappend(suspects, member);
	foreach_ptr(QbMember, member, suspects)
		if (changes_rows(judge, standing->statement, member))
			culprits = lappend(culprits, member);

	foreach_ptr(QbMember, member, culprits != NIL ? culprits : suspects)
		qb_judge_reject(
			judge, member,
			psprintf("another outcome: %s", qb_compare_describe_loss(found)));
	return suspects != NIL;
}

/*
 * Measure the statement under the set, and shield it until it does not lose.
 * The index that the planner turns to next may lure it in the same way.
 */
static void
settle(QbJudge *judge, QbStanding *standing)
{
	const QbStatement *statement = standing->statement;

	for (;;)
	{
		QbComparison *found = compare(judge, statement, judge->without,
									  qb_judge_layout(judge, statement));
		QbMember *culprit;

		standing->comparison = found;

		/* One that we have made fail before gets no plan on trust. */
		if (found->differs && !found->measured && found->fault == NULL &&
			qb_failure_was_ours(statement))
		{
			found->fault = "that we once made fail would get an untested plan";
			found->loses = true;
		}
		if (!found->loses && !found->only_reads_more)
			return;
		if ((found->other_rows && reject_for_rows(judge, standing)) ||
			spare_replaced(judge, standing))
			continue;
		culprit = find_culprit(judge, standing);
		if (culprit == NULL)
			return;
		shield(culprit, statement, found);
	}
}

void
qb_judge_shield_from_all(QbJudge *judge, QbStanding *standing, char *harm)
{
	foreach_ptr(QbMember, member, judge->members)
	{
		if (!is_visible(member, standing))
			continue;
		qb_shapes_add(&member->verdict.shields,
					  standing->statement->key.shape);
		member->harm = harm;
		member->harm_kind = "slower to plan";
	}
	settle(judge, standing);
}

void
qb_judge_reject(QbJudge *judge, QbMember *member, char *reason)
{
	List *affected = NIL;

	foreach_ptr(QbStanding, standing, judge->standings)
		if (is_used(member, standing) || member->verdict.replaces != NIL)
			affected = lappend(affected, standing);

	member->verdict.rejected = true;
	member->verdict.reason = reason;
	foreach_ptr(QbStanding, standing, affected)
		settle(judge, standing);
}

/*
 * The statement's time without the set.  A replay understates it if it was cut
 * off, or if live calls are compiled.
 */
static double
time_before(const QbStanding *standing)
{
	const QbStatement *statement = standing->statement;
	const QbOutcome *before = &standing->comparison->before;

	if ((before->cut_off || before->compile_ms > 0) && statement->calls > 0)
		return Max(before->replay_ms,
				   statement->total_ms / statement->calls -
					   standing->comparison->after.compile_ms);
	return before->ms;
}

/* Find what one member does for one statement whose plan uses it. */
static void
weigh_for(QbJudge *judge, QbMember *member, QbStanding *standing,
		  Contribution *total)
{
	const QbStatement *statement = standing->statement;
	double write_ms = member->verdict.optimization->write_ms;
	QbQuestion question = {
		.statement = statement,
		.before = layout_for(judge, statement, NULL, member),
		.after = qb_judge_layout(judge, statement),
		.min_gain = member->lenient ? qb_min_gain / 4 : qb_min_gain,
		.ignore_rows = true,
		.patience_ms =
			Max(write_ms - total->saved_ms, 0) / Max(statement->calls, 1)};
	QbComparison *found = qb_task_compare(judge->comparer, &question);
	double gain;

	if (!found->differs)
		return;
	total->used = true;
	if (!found->measured)
	{
		/* One that only ever fails has nothing to gain. */
		if (qb_statement_only_failed(statement) || found->after.sqlstate != 0)
			return;
		member->verdict.unproven = true;
		qb_shapes_add(&member->verdict.serves, statement->key.shape);
		return;
	}

	gain = 1 - found->after.ms / found->before.ms;
	total->best_gain = Max(total->best_gain, gain);
	if (found->gains || (member->lenient && gain >= question.min_gain))
	{
		total->saved_ms +=
			(found->before.ms - found->after.ms) * statement->calls;
		qb_shapes_add(&member->verdict.serves, statement->key.shape);
	}
	else if (found->loses_overall && member->verdict.replaces == NIL)
	{
		shield(member, statement, found);
		settle(judge, standing);
	}
}

/* Why the member is not worth keeping, or NULL if it is. */
static char *
find_fault(const QbMember *member, const Contribution *total)
{
	double write_ms = member->verdict.optimization->write_ms;

	if (member->verdict.unproven)
		return NULL;
	if (member->verdict.serves.count > 0)
	{
		if (member->lenient || total->saved_ms >= write_ms)
			return NULL;
		return psprintf("it would have saved reads %.1f ms but cost writes "
						"%.1f ms",
						total->saved_ms, write_ms);
	}
	if (member->harm != NULL)
		return psprintf("%s: %s", member->harm_kind, member->harm);
	if (!total->used)
		return "unused: no statement's plan is changed by it";
	if (total->best_gain >= qb_min_gain)
		return psprintf(
			"no clear gain: its best runs gained %.0f%%, but that was not clear of noise",
			100 * total->best_gain);
	return psprintf("no clear gain: measured at most %.0f%%, and "
					"query_booster.min_gain asks for %.0f%%",
					100 * total->best_gain, 100 * qb_min_gain);
}

static void
weigh(QbJudge *judge, QbMember *member)
{
	QbVerdict *verdict = &member->verdict;
	Contribution total = {0};

	if (verdict->rejected)
		return;
	verdict->serves = (QbShapes){0};
	verdict->unproven = false;
	foreach_ptr(QbStanding, standing, judge->standings)
	{
		uint64 shape = standing->statement->key.shape;

		if (is_used(member, standing))
			weigh_for(judge, member, standing, &total);
		else if (!standing->comparison->planned &&
				 qb_shapes_contain(&verdict->optimization->serves, shape))
		{
			verdict->unproven = true;
			qb_shapes_add(&verdict->serves, shape);
		}
	}

	/* Measuring a statement again may have shown that it changes rows. */
	if (verdict->rejected)
		return;
	member->saved_ms = total.saved_ms;
	verdict->reason = find_fault(member, &total);
	if (verdict->reason != NULL && !member->protected)
		qb_judge_reject(judge, member, verdict->reason);
}

/* Has a statement that it was kept for since been steered away from it? */
static bool
has_lost_user(const QbJudge *judge, const QbMember *member)
{
	foreach_ptr(QbStanding, standing, judge->standings)
		if (standing->comparison->planned &&
			qb_shapes_contain(&member->verdict.serves,
							  standing->statement->key.shape) &&
			(!standing->comparison->differs || !is_used(member, standing)))
			return !member->verdict.rejected;
	return false;
}

/* Rejections and shields change plans, and with them earlier findings. */
static void
weigh_again(QbJudge *judge)
{
	for (int pass = 0; pass < MAX_PASSES; pass++)
		foreach_ptr(QbMember, member, judge->members)
			if (has_lost_user(judge, member))
				weigh(judge, member);
}

/* Fill in the figures and the reason of a member that stays. */
static void
sum_up(const QbJudge *judge, QbMember *member)
{
	QbVerdict *verdict = &member->verdict;
	double best_saving = 0;

	foreach_ptr(QbStanding, standing, judge->standings)
	{
		const QbComparison *found = standing->comparison;
		uint64 shape = standing->statement->key.shape;
		double saving = time_before(standing) - found->after.ms;

		/* It inherits the statements of an index that it replaces. */
		if (is_used(member, standing) &&
			list_intersection_int(found->before.optimizations,
								  verdict->replaces) != NIL)
			qb_shapes_add(&verdict->serves, shape);
		if (!qb_shapes_contain(&verdict->serves, shape))
			continue;

		verdict->before_ms += time_before(standing);
		verdict->after_ms += found->after.ms;
		if (verdict->plan_after == NULL || saving > best_saving)
		{
			verdict->plan_before = found->before.outline;
			verdict->plan_after = found->after.outline;
			best_saving = saving;
		}
	}

	if (verdict->reason != NULL)
		verdict->reason = psprintf("kept, though %s", verdict->reason);
	else if (verdict->after_ms > 0)
		verdict->reason = psprintf(
			"measured: %d %s from %.3f ms to %.3f ms", verdict->serves.count,
			verdict->serves.count == 1 ? "statement went" : "statements went",
			verdict->before_ms, verdict->after_ms);
	else
		verdict->reason = "its statements cannot be replayed, so their live "
						  "executions will judge it";
	if (member->harm != NULL)
		verdict->reason =
			psprintf("%s; shielded from %d, since %s", verdict->reason,
					 verdict->shields.count, member->harm);
}

static QbMember *
make_member(const QbCycle *cycle, QbOptimization *optimization)
{
	QbMember *member = palloc0(sizeof(QbMember));

	member->verdict.optimization = optimization;
	qb_step_begin();
	member->verdict.bytes = qb_mark_bytes(optimization);
	qb_step_commit();
	member->lenient = optimization->state == QB_STATE_ACTIVE;
	member->protected =
		optimization->by_person || !cycle->may_change ||
		(member->lenient && !qb_links_can_tell(cycle, optimization));
	if (member->lenient)
	{
		member->verdict.shields = qb_shapes_copy(&optimization->shields);
		return member;
	}

	foreach_int(id, optimization->replaces)
	{
		const QbOptimization *old = qb_registry_find(cycle->registry, id);

		if (old != NULL && old->state == QB_STATE_ACTIVE && !old->by_person)
			member->verdict.replaces =
				lappend_int(member->verdict.replaces, id);
	}
	return member;
}

static int
larger_first(const ListCell *left, const ListCell *right)
{
	const QbVerdict *a = &((const QbMember *) lfirst(left))->verdict;
	const QbVerdict *b = &((const QbMember *) lfirst(right))->verdict;

	if (a->bytes != b->bytes)
		return a->bytes > b->bytes ? -1 : 1;
	return a->optimization->id < b->optimization->id ? -1 : 1;
}

QbJudgment *
qb_judge(QbCycle *cycle, List *optimizations)
{
	QbJudge judge = {.cycle = cycle, .comparer = qb_compare_create()};
	QbJudgment *judgment = palloc0(sizeof(QbJudgment));
	List *statements = qb_links_affected(cycle, optimizations);
	Oid relid = ((QbOptimization *) linitial(optimizations))->relid;
	int steps = list_length(statements) + list_length(optimizations);
	int done = 0;

	foreach_ptr(QbOptimization, optimization, optimizations)
	{
		judge.members =
			lappend(judge.members, make_member(cycle, optimization));
		judge.without.hidden =
			lappend_int(judge.without.hidden, optimization->id);
	}
	list_sort(judge.members, larger_first);

	foreach_ptr(QbStatement, statement, statements)
	{
		QbStanding *standing = palloc0(sizeof(QbStanding));

		qb_progress_report("measuring", relid, 100.0 * done++ / steps);
		standing->statement = statement;
		settle(&judge, standing);
		judge.standings = lappend(judge.standings, standing);
	}
	foreach_ptr(QbMember, member, judge.members)
	{
		qb_progress_report("measuring", relid, 100.0 * done++ / steps);
		weigh(&judge, member);
	}
	qb_judge_planning(&judge);
	weigh_again(&judge);

	foreach_ptr(QbMember, member, judge.members)
	{
		if (!member->verdict.rejected)
			sum_up(&judge, member);
		judgment->verdicts = lappend(judgment->verdicts, &member->verdict);
	}
	judgment->standings = judge.standings;
	return judgment;
}
