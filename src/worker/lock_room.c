/*
 * lock_room.c
 *	  Keeping our indexes from filling the server's lock table.
 *
 * The planner locks every index of each partition that it cannot prune, hidden
 * and unused ones too, and a statement that finds the lock table full fails.
 * So there must be room for twice the most sessions seen to run any known
 * statement at once.
 *
 * The server sizes the table for max_locks_per_transaction objects a process,
 * each with two holders.  The fast-path slots are left out of account, since
 * anyone's strong lock can put them out of use.
 */
#include "postgres.h"

#include <math.h>

#include "access/twophase.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"

#include "base/compat.h"
#include "base/settings.h"
#include "base/table.h"
#include "registry/mark.h"
#include "worker/crowd.h"
#include "worker/lock_room.h"

#define HOLDERS_PER_OBJECT 2

/* The locks that reading a table takes. */
typedef struct Weight
{
	int locks;	/* with every partition */
	int leaves; /* at least 1 */
} Weight;

typedef struct Census
{
	const QbOptimization *addition; /* counted as complete; may be NULL */
	QbMultimap *weights;			/* Weight, by relation */
	int sessions;
} Census;

typedef struct Tally
{
	Census *census;
	int locks;
	QbMultimap *seen;
} Tally;

static int
missing_indexes(const QbOptimization *addition, Oid leaf)
{
	int missing;

	if (addition == NULL || qb_table_root(leaf) != addition->relid)
		return 0;
	missing = addition->overflow_definition != NULL ? 2 : 1;
	foreach_ptr(QbMark, mark, qb_mark_list(leaf))
		missing -= mark->id == addition->id;
	return Max(missing, 0);
}

static const Weight *
weigh(Census *census, Oid relid)
{
	Weight *weight = qb_multimap_first(census->weights, relid);
	List *leaves;

	if (weight != NULL)
		return weight;

	leaves = qb_table_leaves(relid);
	weight = palloc(sizeof(Weight));
	*weight = (Weight){.locks = 1 + list_length(qb_table_indexes(relid)),
					   .leaves = Max(list_length(leaves), 1)};
	foreach_oid(leaf, leaves)
		weight->locks += leaf == relid
							 ? missing_indexes(census->addition, leaf)
							 : weigh(census, leaf)->locks;
	qb_multimap_add(census->weights, relid, weight);
	return weight;
}

/* The planner has opened the relation.  It does not if it has pruned it. */
static void
note_relation(PlannerInfo *root, Oid relid, RelOptInfo *rel, void *arg)
{
	Tally *tally = arg;

	if (qb_multimap_get(tally->seen, relid) != NIL)
		return;
	qb_multimap_add(tally->seen, relid, tally);
	tally->locks += get_rel_relkind(relid) == RELKIND_PARTITIONED_TABLE
						? 1 + list_length(qb_table_indexes(relid))
						: weigh(tally->census, relid)->locks;
}

/* The most locks that planning an exemplar takes, or -1 if none tells. */
static int
locks_to_plan(Census *census, const QbStatement *statement)
{
	int most = -1;

	foreach_ptr(QbExemplar, recorded, statement->exemplars)
	{
		Tally tally = {.census = census, .seen = qb_multimap_create()};
		QbLayout layout = {.on_relation = note_relation, .arg = &tally};
		QbExemplar exemplar = *recorded;

		/* The plan cache tries a generic plan, which prunes nothing. */
		exemplar.generic_plan = true;
		if (qb_replay_plan(qb_replay_prepare(statement, &exemplar), &layout))
			most = Max(most, tally.locks);
	}
	return most;
}

/*
 * An insert locks the partitions that its rows go to: at worst, one for each.
 * The load that once filled the table is not held against it.
 */
static int
locks_to_insert(Census *census, const QbStatement *statement)
{
	int locks = 0;

	if (statement->lifetime_calls < qb_min_calls)
		return 0;
	foreach_ptr(QbWrite, write, statement->writes)
	{
		const Weight *weight = weigh(census, write->relid);
		double rows = ceil(write->rows_inserted / Max(statement->calls, 1));

		locks += (int) ceil(weight->locks * Min(rows / weight->leaves, 1));
	}
	return locks;
}

/*
 * The max_locks_per_transaction at which all sessions can each lock this many
 * of those objects.
 */
static int
setting_for(const Census *census, int locks, int objects)
{
	double holders = (double) census->sessions * locks;

	return (int) ceil(
		Max(holders / HOLDERS_PER_OBJECT, Min(holders, objects)) /
		(MaxBackends + max_prepared_xacts));
}

/* Returns 0 if the statement is safe with the present setting. */
static int
locks_if_too_many(Census *census, const QbStatement *statement, int *setting)
{
	int objects = 0;
	int locks;

	foreach_oid(relid, qb_statement_tables(statement))
		objects += weigh(census, relid)->locks;

	/* Most are safe even unpruned, as far as their tables are recorded. */
	if (list_length(statement->patterns) < QB_MAX_PATTERNS &&
		setting_for(census, objects, objects) <= max_locks_per_xact)
		return 0;

	locks = statement->patterns != NIL ? locks_to_plan(census, statement) : 0;
	locks = locks < 0 ? objects : locks + locks_to_insert(census, statement);
	*setting = setting_for(census, locks, Max(objects, locks));
	return *setting > max_locks_per_xact ? locks : 0;
}

static char *
find_shortage(const QbCycle *cycle, Oid relid, const QbOptimization *addition)
{
	Census census = {.addition = addition,
					 .weights = qb_multimap_create(),
					 .sessions = Min(2 * qb_crowd_most(), MaxConnections)};
	int most_locks = 0;
	int highest = 0;

	foreach_ptr(QbStatement, statement,
				qb_multimap_get(cycle->statements_by_table, relid))
	{
		int setting;
		int locks = locks_if_too_many(&census, statement, &setting);

		if (locks > 0 && setting > highest)
		{
			most_locks = locks;
			highest = setting;
		}
	}
	if (highest == 0)
		return NULL;
	return psprintf("with it a statement takes %d locks, and %d sessions "
					"could fill the lock table; raise "
					"max_locks_per_transaction to %d or more",
					most_locks, census.sessions, highest);
}

char *
qb_lock_room_check(const QbCycle *cycle, const QbOptimization *optimization)
{
	if (!QB_KIND_IS_INDEX(optimization->kind))
		return NULL;
	return find_shortage(cycle, optimization->relid, optimization);
}

/* An index on a plain table is a single lock, which tips no balance. */
static void
retire_if_crowding(QbCycle *cycle, void *arg)
{
	QbOptimization *optimization = arg;
	char *shortage = NULL;

	qb_step_begin();
	if (get_rel_relkind(optimization->relid) == RELKIND_PARTITIONED_TABLE)
		shortage = find_shortage(cycle, optimization->relid, NULL);
	qb_step_commit();
	if (shortage == NULL)
		return;

	qb_task_retire(cycle, optimization, QB_STATE_RECOMMENDED,
				   "dropped for want of room for its locks");
	qb_task_note_wait(cycle, optimization, shortage);
}

static int
least_saving_first(const ListCell *left, const ListCell *right)
{
	const QbOptimization *a = lfirst(left);
	const QbOptimization *b = lfirst(right);

	return (a->saved_ms > b->saved_ms) - (a->saved_ms < b->saved_ms);
}

void
qb_lock_room_restore(QbCycle *cycle)
{
	QbMultimap *roomy = qb_multimap_create();
	List *indexes = NIL;

	foreach_ptr(QbOptimization, optimization, cycle->registry->optimizations)
		if (optimization->state == QB_STATE_ACTIVE &&
			QB_KIND_IS_INDEX(optimization->kind) && !optimization->by_person)
			indexes = lappend(indexes, optimization);
	list_sort(indexes, least_saving_first);

	foreach_ptr(QbOptimization, index, indexes)
	{
		if (!cycle->may_change || cycle->stopping ||
			qb_multimap_get(roomy, index->relid) != NIL)
			continue;
		qb_task_run(cycle, retire_if_crowding, index);
		if (index->state == QB_STATE_ACTIVE)
			qb_multimap_add(roomy, index->relid, index);
	}
}
