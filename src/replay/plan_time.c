/*
 * plan_time.c
 *	  What our objects add to a statement's planning, used or not.
 *
 * The planner opens and locks each of a table's indexes before any hook can
 * hide one, and over many partitions that is most of its work.  To plan as if
 * an object did not exist, it is taken off the lists in this process's own
 * relcache entry, which are then marked as due to be read again.  Nothing but
 * the planning of a SELECT happens in between.
 *
 * That lets the two sides take turns.  They are timed by the processor's
 * clock, which stands still while other processes run.
 */
#include "postgres.h"

#include <time.h>

#include "access/relation.h"
#include "catalog/pg_class.h"
#include "storage/lmgr.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "base/compat.h"
#include "registry/mark.h"
#include "replay/compare_timings.h"
#include "replay/plan_time.h"
#include "replay/sandbox.h"
#include "steer/table_cache.h"

/* Less than this is the price of any index, and is not held against one. */
#define NOISE_MS 0.1

/* A statement is clearly slower if it loses both this time and this share. */
#define LOSS_MS 0.3
#define LOSS_SHARE (QB_LOSS_RATIO - 1)

#define PLANS_PER_TURN 3
#define MAX_ROUNDS 7

/* Once the plans have taken this long, no further turn is begun. */
#define BUDGET_MS 1000.0

#define TIMEOUT_MS 30000

typedef struct Timing
{
	const QbReplay *replay;
	const QbLayout *layout;
	List *tables; /* Relation: those that the planner opens */
	List *relids; /* their OIDs */
	QbTimings *timings;
} Timing;

static double
processor_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return (double) now.tv_sec * 1e3 + (double) now.tv_nsec / 1e6;
}

static void
leave_out_objects(Relation table, const List *ids)
{
	List *marks;

	list_free(RelationGetIndexList(table));
	list_free(RelationGetStatExtList(table));
	marks = qb_table_cache_marks(RelationGetRelid(table));
	foreach_ptr(QbMark, mark, marks)
	{
		List **objects = mark->object.classId == RelationRelationId
							 ? &table->rd_indexlist
							 : &table->rd_statlist;

		if (list_member_int(ids, mark->id))
			*objects = list_delete_oid(*objects, mark->object.objectId);
	}
}

/* Each plan gives up its locks, so that the next has to take them again. */
static void
plan_step(void *arg)
{
	const Timing *timing = arg;
	double started_ms = processor_ms();

	qb_replay_plan_in_sandbox(timing->replay, timing->layout);
	qb_timings_add(timing->timings, processor_ms() - started_ms, 0, false);
}

static bool
take_turn(Timing *timing, List *absent, QbTimings *timings)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "query_booster planning",
							  ALLOCSET_DEFAULT_SIZES);
	MemoryContext previous = MemoryContextSwitchTo(scratch);
	volatile bool succeeded = true;

	timing->timings = timings;
	PG_TRY();
	{
		foreach_ptr(RelationData, table, timing->tables)
			leave_out_objects(table, absent);
		for (int i = 0; i < PLANS_PER_TURN && succeeded; i++)
		{
			QbAttempt attempt = {.timeout_ms = TIMEOUT_MS, .roll_back = true};

			succeeded =
				qb_sandbox_run(timing->replay, &attempt, plan_step, timing);
		}
	}
	PG_FINALLY();
	{
		foreach_ptr(RelationData, table, timing->tables)
			table->rd_indexvalid = table->rd_statvalid = false;
	}
	PG_END_TRY();

	MemoryContextSwitchTo(previous);
	MemoryContextDelete(scratch);
	return succeeded;
}

static void
survey_step(void *arg)
{
	Timing *timing = arg;

	timing->relids = qb_replay_plan_in_sandbox(timing->replay, timing->layout)
						 ->relationOids;
}

static void
lock_step(void *arg)
{
	const Timing *timing = arg;

	foreach_oid(relid, timing->relids)
		LockRelationOid(relid, AccessShareLock);
}

/* Open the tables that the planner does, but leave their indexes unlocked. */
static bool
open_tables(Timing *timing)
{
	QbAttempt survey = {.timeout_ms = TIMEOUT_MS, .roll_back = true};
	QbAttempt locking = {0};

	if (!qb_sandbox_run(timing->replay, &survey, survey_step, timing) ||
		!qb_sandbox_run(timing->replay, &locking, lock_step, timing))
		return false;

	list_sort(timing->relids, list_oid_cmp);
	list_deduplicate_oid(timing->relids);
	foreach_oid(relid, timing->relids)
	{
		Relation table = try_relation_open(relid, NoLock);

		if (table != NULL)
			timing->tables = lappend(timing->tables, table);
	}
	return true;
}

static int
by_extra_time(const void *left, const void *right)
{
	double a = ((const QbPlanTime *) left)->extra_ms;
	double b = ((const QbPlanTime *) right)->extra_ms;

	return (a > b) - (a < b);
}

/*
 * Even a processor's own speed changes, with what shares its core.  So a turn
 * is compared only with its neighbour, and the median round decides.
 */
static QbPlanTime
take_turns(Timing *timing, List *absent_before, List *absent_after)
{
	QbPlanTime rounds[MAX_ROUNDS];
	double deadline_ms = processor_ms() + BUDGET_MS;
	int count = 0;
	int even = 0; /* rounds that showed no difference */

	do
	{
		QbTimings before = {0};
		QbTimings after = {0};

		if (!take_turn(timing, absent_after, &after) ||
			after.best_ms < NOISE_MS ||
			!take_turn(timing, absent_before, &before))
			return (QbPlanTime){0};
		rounds[count] =
			(QbPlanTime){.without_ms = before.best_ms,
						 .extra_ms = after.best_ms - before.best_ms};
		even += rounds[count++].extra_ms < NOISE_MS;

		/* Stop once that is the likelier answer by two rounds. */
		if (2 * even - count >= 2)
			return (QbPlanTime){0};
	} while (count < MAX_ROUNDS && processor_ms() < deadline_ms);

	qsort(rounds, count, sizeof(QbPlanTime), by_extra_time);
	return rounds[(count - 1) / 2].extra_ms < NOISE_MS
			   ? (QbPlanTime){0}
			   : rounds[(count - 1) / 2];
}

QbPlanTime
qb_plan_time_compare(const QbStatement *statement, const QbLayout *layout,
					 List *absent_before, List *absent_after)
{
	QbPlanTime result = {0};
	Timing timing = {.layout = layout};
	const QbExemplar *exemplar;
	MemoryContext scratch;
	MemoryContext previous;

	if (statement->exemplars == NIL)
		return result;

	/* A generic plan is made once for many calls. */
	exemplar = linitial(statement->exemplars);
	if (exemplar->generic_plan && exemplar->params != NIL)
		return result;

	scratch =
		AllocSetContextCreate(CurrentMemoryContext, "query_booster plan time",
							  ALLOCSET_DEFAULT_SIZES);
	previous = MemoryContextSwitchTo(scratch);
	timing.replay = qb_replay_prepare(statement, exemplar);
	if (timing.replay->cannot_plan == NULL && open_tables(&timing))
		result = take_turns(&timing, absent_before, absent_after);
	foreach_ptr(RelationData, table, timing.tables)
		relation_close(table, NoLock);
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(scratch);
	return result;
}

bool
qb_plan_time_is_loss(double extra_ms, double base_ms, bool lenient)
{
	return extra_ms >= Max(LOSS_MS, base_ms * LOSS_SHARE) * (lenient ? 2 : 1);
}

bool
qb_plan_time_slows(const QbStatement *statement, QbPlanTime time, bool lenient)
{
	return qb_plan_time_is_loss(
		time.extra_ms, time.without_ms + statement->recent_ms, lenient);
}
