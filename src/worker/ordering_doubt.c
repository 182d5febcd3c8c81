/*
 * ordering_doubt.c
 *	  Doubts that keep an ordering waiting for as long as they last.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "base/compat.h"
#include "base/table.h"
#include "build/reorder.h"
#include "build/replication.h"
#include "worker/ordering_doubt.h"
#include "worker/ordering_gain.h"
#include "worker/ordering_present.h"
#include "worker/ordering_readers.h"
#include "worker/standby.h"
#include "workload/store.h"

/* Every leaf of a table has the same statements, and is asked about in turn.
 */
static const char *
known_readers_doubt(const QbCycle *cycle, Oid root)
{
	static struct
	{
		TimestampTz cycle;
		Oid root;
		const char *doubt;
	} last;

	if (last.cycle != cycle->started_at || last.root != root)
	{
		last.doubt = qb_ordering_readers_doubt(
			root, qb_multimap_get(cycle->statements_by_table, root));
		last.cycle = cycle->started_at;
		last.root = root;
	}
	return last.doubt;
}

/* No back-off is as long as the rest that follows too few calls. */
static bool
awaits_more_calls(const QbCycle *cycle, const QbOptimization *ordering)
{
	if (!qb_ordering_is_set_aside(ordering) || ordering->by_person ||
		ordering->retry_at < ordering->state_since + QB_ORDERING_WEEK_US ||
		ordering->retry_at <= cycle->started_at)
		return false;
	return !cycle->asked || ordering->state_since >= cycle->started_at;
}

const char *
qb_ordering_doubt(const QbCycle *cycle, const QbOptimization *ordering,
				  Oid leaf)
{
	const char *doubt = known_readers_doubt(cycle, ordering->relid);

	if (doubt == NULL)
		doubt = qb_reorder_doubt(leaf, ordering->definition);
	if (doubt == NULL)
		doubt = qb_ordering_present_doubt(
			ordering, leaf,
			qb_multimap_get(cycle->statements_by_table, ordering->relid));
	if (doubt == NULL && awaits_more_calls(cycle, ordering))
		doubt = "too little gain at the rate of calls seen";
	return doubt;
}

const char *
qb_ordering_standby_obstacle(Oid leaf)
{
	if (qb_reorder_is_on_standbys(leaf) && qb_replication_has_standby() &&
		qb_standby_may_hold(leaf))
		return "a standby is reading the table, or could not be asked";
	return NULL;
}

const char *
qb_ordering_fresh_doubt(const QbCycle *cycle, const QbOptimization *ordering)
{
	List *fresh = NIL;

	foreach_ptr(QbStatement, statement, qb_store_read(MyDatabaseId))
		if (statement->last_seen >= cycle->started_at &&
			qb_statement_touches(statement, ordering->relid))
			fresh = lappend(fresh, statement);
	return qb_ordering_readers_doubt(ordering->relid, fresh);
}

bool
qb_ordering_is_set_aside(const QbOptimization *optimization)
{
	return optimization->kind == QB_KIND_ORDERING &&
		   optimization->state == QB_STATE_RECOMMENDED &&
		   optimization->serves.count == 0 &&
		   optimization->failed_attempts > 0;
}

bool
qb_ordering_is_declined(const QbCycle *cycle,
						const QbOptimization *optimization)
{
	if (!qb_ordering_is_set_aside(optimization))
		return false;
	foreach_oid(leaf, qb_table_leaves(optimization->relid))
		if (qb_ordering_doubt(cycle, optimization, leaf) != NULL)
			return true;
	return false;
}
