/*
 * failure.c
 *	  Shielding statements that have begun to fail in users' sessions.
 *
 * Any new plan may reach a condition that raises on some rows.  If the failed
 * call can be replayed, that shows whether a change of ours is to blame.  If
 * not, suspicion is enough: the error is one that a plan can cause, and the
 * statement has another plan without us.
 *
 * A file remembers which failures have been looked into, and which error each
 * statement is known to raise of its own accord.  If it is lost, they are
 * looked into again.
 */
#include "postgres.h"

#include "access/transam.h"
#include "common/hashfn.h"
#include "libpq/pqformat.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "base/progress.h"
#include "base/statefile.h"
#include "build/wait.h"
#include "worker/failure.h"
#include "worker/links.h"
#include "worker/live.h"
#include "workload/store.h"

#define FILE_VERSION 1

/* What the file says about one statement. */
typedef struct Record
{
	uint64 key;			  /* a hash of the statement's */
	TimestampTz examined; /* its failures until then are dealt with */
	int own_sqlstate;	  /* an error that it raised without us, or 0 */
} Record;

typedef struct Inquiry
{
	const QbStatement *statement;
	Record *record;
	List *suspects; /* QbOptimization: those that may shape its plan */

	/* The statement with the exemplars to go by. */
	QbStatement evidence;
	bool is_proven; /* they fail with the suspects and not without */
	bool can_run;	/* the failed call itself */
	bool is_write;
	bool has_plain_conditions; /* known to check no constraint */
	QbComparer *comparer;
} Inquiry;

static const QbCycle *background_cycle;

/* Could it come from evaluating something on a row that others filter out? */
static bool
plan_can_cause(const Inquiry *inquiry)
{
	int sqlstate = inquiry->statement->last_sqlstate;

	/* A policy refuses a new row, or there is no room for it. */
	if (inquiry->is_write && (sqlstate == ERRCODE_INSUFFICIENT_PRIVILEGE ||
							  sqlstate == ERRCODE_DISK_FULL))
		return false;

	switch (ERRCODE_TO_CATEGORY(sqlstate))
	{
		case ERRCODE_INTEGRITY_CONSTRAINT_VIOLATION:
			/* These two are also what a cast to a domain raises. */
			return !inquiry->has_plain_conditions &&
				   (sqlstate == ERRCODE_CHECK_VIOLATION ||
					sqlstate == ERRCODE_NOT_NULL_VIOLATION);
		case ERRCODE_INVALID_TRANSACTION_STATE:
		case ERRCODE_SYSTEM_ERROR:
		case ERRCODE_TRIGGERED_DATA_CHANGE_VIOLATION:
		case ERRCODE_WITH_CHECK_OPTION_VIOLATION:
			return false;
		default:
			/* Only storing a string finds it too long. */
			return sqlstate != ERRCODE_STRING_DATA_RIGHT_TRUNCATION;
	}
}

static List *
list_suspects(const QbCycle *cycle, const QbStatement *statement)
{
	QbOptimization *rule = qb_links_plan_rule(cycle, statement);
	List *suspects = NIL;

	foreach_ptr(QbOptimization, optimization,
				qb_registry_around(cycle->registry, statement))
		if (optimization->state == QB_STATE_ACTIVE &&
			QB_KIND_HAS_OBJECTS(optimization->kind) &&
			!qb_shapes_contain(&optimization->shields, statement->key.shape))
			suspects = lappend(suspects, optimization);
	return rule != NULL ? lappend(suspects, rule) : suspects;
}

static QbLayout
layout_without(List *optimizations)
{
	QbLayout layout = {0};

	foreach_ptr(QbOptimization, optimization, optimizations)
	{
		if (QB_KIND_HAS_OBJECTS(optimization->kind))
			layout.hidden = lappend_int(layout.hidden, optimization->id);
		else
			layout.plan_settings = "";
	}
	return layout;
}

/* Compare having none of the suspects with having all but those hidden. */
static QbComparison *
compare(const Inquiry *inquiry, List *hidden, bool plan_only)
{
	QbQuestion question = {.statement = &inquiry->evidence,
						   .before = layout_without(inquiry->suspects),
						   .after = layout_without(hidden),
						   .errors_only = true,
						   .plan_only = plan_only};

	return qb_task_compare(inquiry->comparer, &question);
}

static bool
is_users_function(Oid function, void *arg)
{
	return function >= FirstNormalObjectId;
}

static bool
may_check_constraint(Node *node, void *arg)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, may_check_constraint, arg, 0);
	return IsA(node, CoerceToDomain) ||
		   check_functions_in_node(node, is_users_function, NULL) ||
		   expression_tree_walker(node, may_check_constraint, arg);
}

static void
vet_evidence(void *arg)
{
	Inquiry *inquiry = arg;
	const QbReplay *replay = qb_replay_prepare(
		inquiry->statement, linitial(inquiry->evidence.exemplars));

	inquiry->can_run = replay->exemplar->failed && replay->cannot_run == NULL;
	inquiry->is_write = replay->is_write;
	if (replay->query == NULL)
		return;

	/* The new values are computed for the same rows by any plan. */
	if (replay->is_write)
		replay->query->targetList = NIL;
	inquiry->has_plain_conditions =
		!may_check_constraint((Node *) replay->query, NULL);
}

/* Go by the failed call, if it was recorded; or else by the others. */
static void
gather_evidence(Inquiry *inquiry)
{
	const QbStatement *statement = inquiry->statement;
	QbExemplar *call = qb_statement_failed_exemplar(statement);

	inquiry->evidence = *statement;
	if (call != NULL)
		inquiry->evidence.exemplars = list_make1(call);
	if (inquiry->evidence.exemplars != NIL)
		qb_task_replay(vet_evidence, inquiry);

	/* Its session may have settled on a generic plan. */
	if (call != NULL && call->params != NIL && !call->generic_plan)
	{
		QbExemplar *generic = palloc(sizeof(QbExemplar));

		*generic = *call;
		generic->generic_plan = true;
		inquiry->evidence.exemplars = list_make2(call, generic);
	}
}

/* Is there cause to blame the suspects?  Narrows them down if need be. */
static bool
has_cause(Inquiry *inquiry)
{
	const QbStatement *statement = inquiry->statement;
	QbComparison *found = compare(inquiry, NIL, !inquiry->can_run);
	List *earlier = NIL;

	inquiry->is_proven = found->fault != NULL;
	if (inquiry->is_proven)
		return true;

	/* If a write finds its rows, it failed on what it does with them. */
	if (found->before.sqlstate != 0 || (inquiry->can_run && inquiry->is_write))
		return false;
	if (!plan_can_cause(inquiry) ||
		statement->last_sqlstate == inquiry->record->own_sqlstate)
		return false;

	foreach_ptr(QbOptimization, suspect, inquiry->suspects)
		if (suspect->state_since <= statement->last_failed)
			earlier = lappend(earlier, suspect);
	inquiry->suspects = earlier;
	return earlier != NIL;
}

static bool
is_safe_without(const Inquiry *inquiry, List *hidden)
{
	QbComparison *found = compare(inquiry, hidden, !inquiry->is_proven);

	return inquiry->is_proven ? found->fault == NULL
							  : found->planned && !found->differs;
}

/* The suspects that the statement must do without. */
static List *
find_culprits(const Inquiry *inquiry)
{
	List *culprits = inquiry->suspects;

	if (is_safe_without(inquiry, NIL))
		return NIL;
	foreach_ptr(QbOptimization, suspect, inquiry->suspects)
	{
		List *rest = list_delete_ptr(list_copy(culprits), suspect);

		if (rest != NIL && is_safe_without(inquiry, rest))
			culprits = rest;
	}
	return culprits;
}

static void
examine(QbCycle *cycle, void *arg)
{
	Inquiry *inquiry = arg;
	const QbStatement *statement = inquiry->statement;
	List *culprits = NIL;
	char *reason;

	inquiry->suspects = list_suspects(cycle, statement);
	if (inquiry->suspects != NIL)
	{
		qb_progress_report(
			"watching",
			((QbOptimization *) linitial(inquiry->suspects))->relid, 0);
		inquiry->comparer = qb_compare_create();
		gather_evidence(inquiry);
		if (has_cause(inquiry))
			culprits = find_culprits(inquiry);
	}
	if (culprits == NIL)
	{
		inquiry->record->own_sqlstate = statement->last_sqlstate;
		return;
	}

	reason =
		psprintf(inquiry->is_proven
					 ? "new error: a live call failed with SQLSTATE %s, "
					   "and its replay fails with it and not without"
					 : "new error: a live call failed with SQLSTATE %s, "
					   "and no replay could show that it was not to blame",
				 unpack_sql_state(statement->last_sqlstate));
	qb_progress_stop_point("blamed");
	qb_live_shield(cycle, culprits, statement, reason);

	/* Calls have gone on failing meanwhile, but not of their own accord. */
	inquiry->record->examined = GetCurrentTimestamp();
}

static char *
file_name(void)
{
	return psprintf("%u.failures", MyDatabaseId);
}

static QbMultimap *
read_records(void)
{
	StringInfo file = qb_statefile_read(file_name(), FILE_VERSION);
	QbMultimap *records = qb_multimap_create();

	while (file != NULL && file->cursor < file->len)
	{
		Record *record = palloc(sizeof(Record));

		record->key = (uint64) pq_getmsgint64(file);
		record->examined = pq_getmsgint64(file);
		record->own_sqlstate = (int) pq_getmsgint(file, sizeof(int32));
		qb_multimap_add(records, record->key, record);
	}
	return records;
}

static Record
find_record(const QbMultimap *records, const QbStatement *statement)
{
	uint64 key = hash_bytes_extended((const unsigned char *) &statement->key,
									 sizeof(statement->key), 0);
	List *found = qb_multimap_get(records, key);

	return found != NIL ? *(Record *) linitial(found) : (Record){.key = key};
}

bool
qb_failure_was_ours(const QbStatement *statement)
{
	Record record;

	if (statement->last_failed == 0)
		return false;
	record = find_record(read_records(), statement);
	return record.examined != 0 &&
		   record.own_sqlstate != statement->last_sqlstate;
}

/* Has a statement that we may have harmed begun to fail since the last run? */
static bool
has_new_failure(void)
{
	MemoryContext caller = MemoryContextSwitchTo(
		AllocSetContextCreate(CurrentMemoryContext, "query_booster failures",
							  ALLOCSET_DEFAULT_SIZES));
	QbMultimap *records = read_records();
	bool found = false;

	foreach_ptr(QbStatement, statement, qb_store_read(MyDatabaseId))
	{
		Record record = find_record(records, statement);

		/* Constraints are run into too often to give up a build for. */
		found |= record.examined < statement->last_failed &&
				 record.own_sqlstate != statement->last_sqlstate &&
				 ERRCODE_TO_CATEGORY(statement->last_sqlstate) !=
					 ERRCODE_INTEGRITY_CONSTRAINT_VIOLATION &&
				 list_suspects(background_cycle, statement) != NIL;
	}
	MemoryContextDelete(MemoryContextSwitchTo(caller));
	return found;
}

void
qb_failure_run(QbCycle *cycle)
{
	QbMultimap *records = read_records();
	StringInfo file = makeStringInfo();
	bool has_changed = false;

	/* A wait for an idle transaction could put the next run off for an hour.
	 */
	if (!cycle->asked)
	{
		background_cycle = cycle;
		qb_wait_is_called_away = has_new_failure;
	}

	foreach_ptr(QbStatement, statement, cycle->statements)
	{
		Record record;
		Inquiry inquiry = {.statement = statement, .record = &record};

		if (statement->last_failed == 0)
			continue;
		record = find_record(records, statement);
		if (record.examined < statement->last_failed)
		{
			if (!cycle->stopping &&
				qb_task_run(cycle, examine, &inquiry) == NULL)
			{
				record.examined = Max(record.examined, statement->last_failed);
				has_changed = true;
			}
			else
				qb_task_wake_soon(cycle);
		}
		pq_sendint64(file, record.key);
		pq_sendint64(file, record.examined);
		pq_sendint32(file, record.own_sqlstate);
	}
	if (has_changed)
		qb_statefile_write(file_name(), FILE_VERSION, file, LOG);
}
