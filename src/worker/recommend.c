/*
 * recommend.c
 *	  Bringing the recommendations up to date.
 */
#include "postgres.h"

#include "advise/advise.h"
#include "advise/memo.h"
#include "base/compat.h"
#include "base/progress.h"
#include "base/settings.h"
#include "base/table.h"
#include "worker/links.h"
#include "worker/ordering.h"
#include "worker/recommend.h"

/* A statement with this many calls is advised at least every so many naps. */
#define ROUTINE_CALLS 100
#define ROUTINE_NAPS 15

/* Is it well known, running as it always has, and waiting for nothing? */
static bool
is_routine(const QbCycle *cycle, const QbStatement *statement)
{
	if (statement->lifetime_calls < Max(ROUTINE_CALLS, 2 * qb_min_calls) ||
		statement->recent_ms * statement->calls > 2 * statement->total_ms)
		return false;
	foreach_ptr(QbOptimization, optimization,
				qb_links_serving(cycle, statement))
		if (optimization->state == QB_STATE_RECOMMENDED ||
			optimization->state == QB_STATE_EXPIRED)
			return false;
	return true;
}

/*
 * More calls of a routine statement change the advice slowly, and the more so
 * the longer we have known it.
 */
static bool
has_news(QbCycle *cycle, const QbStatement *statement)
{
	TimestampTz since =
		qb_registry_track(cycle->registry, &statement->key)->advised_at;
	TimestampTz due = since + Min((since - statement->first_seen) / 4,
								  (int64) ROUTINE_NAPS * qb_naptime_ms * 1000);

	if (since == 0)
		return true;
	if (statement->last_seen <= since)
		return false;
	if (due <= cycle->started_at || !is_routine(cycle, statement))
		return true;
	qb_task_wake_at(cycle, due);
	return false;
}

static List *
groups_with_news(QbCycle *cycle, List *groups)
{
	List *chosen = NIL;

	foreach_ptr(QbGroup, group, groups)
	{
		foreach_ptr(QbStatement, statement, group->statements)
		{
			if (has_news(cycle, statement))
			{
				chosen = lappend(chosen, group);
				break;
			}
		}
	}
	return chosen;
}

static void
replace_proposals(QbCycle *cycle, const QbMultimap *advised, List *proposals)
{
	List *earlier = list_copy(cycle->registry->optimizations);
	QbMultimap *proposed = qb_multimap_create();

	foreach_ptr(QbOptimization, proposal, proposals)
	{
		QbOptimization *record = qb_task_recommend(cycle, proposal);

		qb_multimap_add(proposed, record->id, record);
	}
	foreach_ptr(QbOptimization, optimization, earlier)
		if (optimization->state == QB_STATE_RECOMMENDED &&
			optimization->kind <= QB_KIND_ORDERING &&
			qb_multimap_get(advised, optimization->relid) != NIL &&
			qb_multimap_get(proposed, optimization->id) == NIL &&
			!qb_ordering_is_declined(cycle, optimization))
			qb_registry_withdraw(cycle->registry, optimization);
}

static void
replace_notes(QbCycle *cycle, const QbMultimap *advised, List *notes)
{
	QbRegistry *registry = cycle->registry;
	MemoryContext previous = MemoryContextSwitchTo(registry->context);
	List *kept = NIL;

	foreach_ptr(QbNote, note, registry->notes)
		if (qb_multimap_get(advised, note->relid) == NIL &&
			qb_multimap_get(cycle->statements_by_table, note->relid) != NIL)
			kept = lappend(kept, note);
	foreach_ptr(QbNote, note, notes)
	{
		QbNote *copy = palloc(sizeof(QbNote));

		*copy = *note;
		copy->text = pstrdup(note->text);
		kept = lappend(kept, copy);
	}
	registry->notes = kept;
	MemoryContextSwitchTo(previous);
}

/* Its recommendations stand until a later cycle.  Needs a transaction. */
static void
postpone(QbCycle *cycle, const QbGroup *group)
{
	const char *table = qb_table_name(linitial_oid(group->tables));

	qb_task_wake_soon(cycle);
	if (cycle->asked && table != NULL)
		ereport(WARNING,
				errmsg("could not refresh the recommendations for %s: another "
					   "session held a lock that it needed",
					   table));
}

static void
advise(QbCycle *cycle, void *arg)
{
	List *groups = arg;
	QbMultimap *advised = qb_multimap_create();
	QbAdvice *advice;

	qb_progress_report("advising", InvalidOid, 0);
	qb_step_begin();
	advice =
		qb_advise_groups(cycle->registry, groups, qb_ordering_is_possible);
	foreach_ptr(QbGroup, group, advice->postponed)
		postpone(cycle, group);
	groups = list_difference_ptr(groups, advice->postponed);
	foreach_ptr(QbGroup, group, groups)
		foreach_oid(relid, group->tables)
			qb_multimap_add(advised, relid, group);
	replace_proposals(cycle, advised, advice->proposals);
	replace_notes(cycle, advised, advice->notes);
	qb_step_commit();

	foreach_ptr(QbGroup, group, groups)
		foreach_ptr(QbStatement, statement, group->statements)
			qb_registry_track(cycle->registry, &statement->key)->advised_at =
				Max(cycle->started_at, statement->last_seen);
	qb_registry_save(cycle->registry);
	qb_progress_stop_point("advised");
}

/* No group has a table whose statements are all forgotten. */
static void
withdraw_orphans(QbCycle *cycle)
{
	foreach_ptr(QbOptimization, optimization,
				list_copy(cycle->registry->optimizations))
		if (optimization->state == QB_STATE_RECOMMENDED &&
			optimization->kind <= QB_KIND_ORDERING &&
			qb_multimap_get(cycle->statements_by_table, optimization->relid) ==
				NIL &&
			qb_links_served(cycle, optimization) == NIL)
			qb_registry_withdraw(cycle->registry, optimization);
}

void
qb_recommend_refresh(QbCycle *cycle, bool everywhere)
{
	List *groups = qb_group_statements(cycle->statements);
	QbFailure *failure;

	withdraw_orphans(cycle);
	if (!qb_save_constants)
		qb_memo_forget();
	if (!everywhere && (groups = groups_with_news(cycle, groups)) == NIL)
		return;
	failure = qb_task_run(cycle, advise, groups);
	if (failure != NULL && cycle->asked)
		ereport(WARNING, errmsg("could not refresh the recommendations: %s",
								failure->reason));
}
