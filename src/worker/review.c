/*
 * review.c
 *	  Bringing the stored findings up to date.
 */
#include "postgres.h"

#include <math.h>

#include "utils/timestamp.h"

#include "advise/finding.h"
#include "base/compat.h"
#include "base/progress.h"
#include "base/settings.h"
#include "worker/review.h"
#include "worker/standby.h"

/* Only the costliest statements are replayed, and none that is quick. */
#define MAX_STATEMENTS 50
#define MIN_STATEMENT_MS 1

/* No review is started after this long. */
#define BACKGROUND_BUDGET_MS 5000
#define ASKED_BUDGET_MS 30000

/* A review stands for an hour, unless the speed changes by this factor. */
#define REVIEW_LIFETIME_MS (SECS_PER_HOUR * 1000)
#define CHANGE_FACTOR 2

/* For a person, a statement as quick as this is always reviewed afresh. */
#define QUICK_REVIEW_MS 100

typedef struct Reviewing
{
	const QbStatement *statement; /* NULL for the tables */
	MemoryContext context;		  /* outlives the task */
	QbReview *review;
} Reviewing;

static bool
may_be_used_on_standby(Oid index)
{
	return !qb_standby_usage_known() || qb_standby_index_scans(index) > 0;
}

static void
review_task(QbCycle *cycle, void *arg)
{
	Reviewing *work = arg;
	const QbStatement *statement = work->statement;
	QbReview review = {.reviewed_at = cycle->started_at};
	List *found;

	qb_step_begin();
	if (statement != NULL)
	{
		review.key = statement->key;
		review.recent_ms = statement->recent_ms;
		found = qb_findings_from_replay(statement, cycle->statements);
	}
	else
		found =
			qb_findings_from_usage(cycle->statements, may_be_used_on_standby);
	qb_step_commit();

	MemoryContextSwitchTo(work->context);
	foreach_ptr(QbFinding, finding, found)
	{
		QbFinding *copy = palloc(sizeof(QbFinding));

		*copy = *finding;
		copy->evidence = pstrdup(finding->evidence);
		copy->advice = pstrdup(finding->advice);
		copy->sql = finding->sql != NULL ? pstrdup(finding->sql) : NULL;
		review.findings = lappend(review.findings, copy);
	}
	work->review = palloc(sizeof(QbReview));
	*work->review = review;
}

static bool
changed_layout(const QbCycle *cycle)
{
	List *events = cycle->registry->events;

	return events != NIL &&
		   ((QbEvent *) llast(events))->at >= cycle->started_at;
}

static bool
is_due(const QbCycle *cycle, const QbReview *last,
	   const QbStatement *statement)
{
	bool is_old;

	if (last == NULL)
		return true;
	if (cycle->asked)
		return statement == NULL || statement->recent_ms < QUICK_REVIEW_MS ||
			   statement->last_seen > last->reviewed_at ||
			   changed_layout(cycle);
	is_old = TimestampDifferenceExceeds(last->reviewed_at, cycle->started_at,
										REVIEW_LIFETIME_MS);
	if (statement == NULL)
		return is_old;
	return statement->last_seen > last->reviewed_at &&
		   (is_old || statement->recent_ms > last->recent_ms * CHANGE_FACTOR ||
			statement->recent_ms < last->recent_ms / CHANGE_FACTOR);
}

/* The statements worth a replay, and then NULL for the tables. */
static List *
choose_subjects(const QbCycle *cycle)
{
	List *subjects = NIL;

	foreach_ptr(QbStatement, statement, cycle->statements)
		if (list_length(subjects) < MAX_STATEMENTS &&
			rint(statement->calls) >= qb_min_calls &&
			statement->recent_ms >= MIN_STATEMENT_MS)
			subjects = lappend(subjects, statement);
	return lappend(subjects, NULL);
}

static void
review_all(QbCycle *cycle, void *arg)
{
	static const QbStatementKey tables = {0};
	TimestampTz deadline = TimestampTzPlusMilliseconds(
		GetCurrentTimestamp(),
		cycle->asked ? ASKED_BUDGET_MS : BACKGROUND_BUDGET_MS);
	List *subjects = choose_subjects(cycle);
	List *earlier = qb_findings_load();
	List *reviews = NIL;
	bool changed = false;

	foreach_ptr(QbStatement, statement, subjects)
	{
		Reviewing work = {statement, CurrentMemoryContext,
						  qb_findings_review_of(
							  earlier, statement ? &statement->key : &tables)};

		if (!cycle->stopping && is_due(cycle, work.review, statement) &&
			(statement == NULL || GetCurrentTimestamp() < deadline))
		{
			qb_progress_report("reviewing", InvalidOid,
							   100.0 * list_length(reviews) /
								   list_length(subjects));
			qb_task_run(cycle, review_task, &work);
			changed = true;
		}
		if (work.review == NULL)
			continue;
		reviews = lappend(reviews, work.review);

		/* Constants may have become private since they were saved. */
		foreach_ptr(QbFinding, finding, work.review->findings)
			if (finding->sql_has_constants && finding->sql != NULL &&
				(!qb_save_constants || (statement && statement->keep_private)))
				changed = finding->keep_private = true;
	}
	if (changed || list_length(reviews) != list_length(earlier))
		qb_findings_save(reviews);
}

void
qb_review_run(QbCycle *cycle)
{
	if (!cycle->stopping && (cycle->asked || cycle->statements != NIL))
		qb_task_run(cycle, review_all, NULL);
}
