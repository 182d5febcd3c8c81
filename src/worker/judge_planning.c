/*
 * judge_planning.c
 *	  Holding against a set what it adds to its statements' planning.
 *
 * An index costs planning time whether or not the plan uses it.  A shield
 * spares a statement the paths that are made for it, but not the opening and
 * locking, so if those alone make the statement slower the index has to go.
 */
#include "postgres.h"

#include "base/compat.h"
#include "base/settings.h"
#include "worker/judge_internal.h"

/* A member's own cost may be lost in noise, though the set's is clear. */
#define LEAST_COST_MS 0.01

static List *
members_around(const QbJudge *judge, const QbStatement *statement)
{
	List *members = NIL;

	foreach_ptr(QbMember, member, judge->members)
		if (!member->verdict.rejected &&
			qb_statement_touches(statement,
								 member->verdict.optimization->relid))
			members = lappend(members, member);
	return members;
}

/* The ids of what would be dropped if the set were published as it stands. */
static List *
list_dropped(const QbJudge *judge)
{
	List *ids = NIL;

	foreach_ptr(QbMember, member, judge->members)
		ids = member->verdict.rejected
				  ? lappend_int(ids, member->verdict.optimization->id)
				  : list_concat(ids, member->verdict.replaces);
	return ids;
}

/*
 * A statement that reads no index of ours is compared with having none at all,
 * so that one set after another cannot each make it a little slower.
 */
static List *
list_baseline(const QbJudge *judge, const QbStanding *standing)
{
	List *ids = list_copy(judge->without.hidden);

	if (!standing->comparison->differs &&
		standing->comparison->after.optimizations == NIL)
		foreach_ptr(
			QbOptimization, optimization,
			qb_registry_around(judge->cycle->registry, standing->statement))
			ids = lappend_int(ids, optimization->id);
	return ids;
}

/* What one member adds to the planning of a call. */
static double
cost_of(const QbJudge *judge, const QbStatement *statement,
		const QbMember *member)
{
	QbLayout layout = qb_judge_layout(judge, statement);
	List *dropped = list_dropped(judge);
	List *without =
		lappend_int(list_copy(dropped), member->verdict.optimization->id);

	return qb_task_plan_time(statement, &layout, without, dropped).extra_ms;
}

/* Of the members that may go, the one that saves least for what it costs. */
static QbMember *
find_dearest(const QbJudge *judge, const QbStatement *statement)
{
	QbMember *dearest = NULL;
	double highest = 0;

	foreach_ptr(QbMember, member, members_around(judge, statement))
	{
		double price;

		if (member->protected)
			continue;
		price = Max(cost_of(judge, statement, member), LEAST_COST_MS) /
				Max(member->saved_ms, 1);
		if (price > highest)
		{
			dearest = member;
			highest = price;
		}
	}
	return dearest;
}

static char *
describe_loss(QbPlanTime time)
{
	return psprintf("planning a statement took %.3f ms, against %.3f ms "
					"without our objects",
					time.without_ms + time.extra_ms, time.without_ms);
}

/* Shield or reject until planning no longer makes the statement slower. */
static void
spare(QbJudge *judge, QbStanding *standing, bool lenient)
{
	const QbStatement *statement = standing->statement;

	for (;;)
	{
		const QbComparison *found = standing->comparison;
		QbLayout layout = qb_judge_layout(judge, statement);
		List *baseline = list_baseline(judge, standing);
		List *dropped = list_dropped(judge);
		QbPlanTime hidden =
			qb_task_plan_time(statement, &judge->without, baseline, dropped);
		QbPlanTime shown;
		QbMember *dearest;

		/* Replays have counted all but what the set costs while hidden. */
		if (found->differs &&
			(!found->measured ||
			 !qb_plan_time_is_loss(
				 found->after.ms - found->before.ms + hidden.extra_ms,
				 found->before.ms - hidden.extra_ms, lenient)))
			return;

		if (!qb_plan_time_slows(statement, hidden, lenient))
		{
			shown = qb_task_plan_time(statement, &layout, baseline, dropped);
			if (qb_plan_time_slows(statement, shown, lenient))
				qb_judge_shield_from_all(judge, standing,
										 describe_loss(shown));
			return;
		}

		dearest = find_dearest(judge, statement);
		if (dearest == NULL)
			return;
		qb_judge_reject(judge, dearest,
						psprintf("slower to plan, even if shielded: %s",
								 describe_loss(hidden)));
	}
}

/* The statements (QbStanding) whose planning the set costs anything much. */
static List *
list_burdened(const QbJudge *judge)
{
	List *burdened = NIL;

	foreach_ptr(QbStanding, standing, judge->standings)
	{
		const QbStatement *statement = standing->statement;
		QbLayout layout;

		if (!standing->comparison->planned ||
			statement->calls < qb_min_calls ||
			members_around(judge, statement) == NIL)
			continue;
		layout = qb_judge_layout(judge, statement);
		if (qb_task_plan_time(statement, &layout, judge->without.hidden,
							  list_dropped(judge))
				.extra_ms > 0)
			burdened = lappend(burdened, standing);
	}
	return burdened;
}

static void
weigh_against_savings(QbJudge *judge, QbMember *member, List *burdened)
{
	const QbOptimization *optimization = member->verdict.optimization;
	double planning_ms = 0;

	foreach_ptr(QbStanding, standing, burdened)
		if (qb_statement_touches(standing->statement, optimization->relid))
			planning_ms += standing->statement->calls *
						   cost_of(judge, standing->statement, member);

	if (planning_ms > 0 &&
		member->saved_ms < planning_ms + optimization->write_ms)
		qb_judge_reject(
			judge, member,
			psprintf("it would have saved reads %.1f ms but cost their "
					 "planning %.1f ms and writes %.1f ms",
					 member->saved_ms, planning_ms, optimization->write_ms));
}

void
qb_judge_planning(QbJudge *judge)
{
	List *burdened = list_burdened(judge);
	bool lenient = ((QbMember *) linitial(judge->members))->lenient;

	foreach_ptr(QbStanding, standing, burdened)
		spare(judge, standing, lenient);
	foreach_ptr(QbMember, member, judge->members)
		if (!member->verdict.rejected && !member->verdict.unproven &&
			!member->lenient && !member->protected)
			weigh_against_savings(judge, member, burdened);
}
