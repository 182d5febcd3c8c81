/*
 * advise.c
 *	  From a workload to the set of changes worth trying.
 *
 * Each group of joined tables is advised in a subtransaction of its own, so
 * that its locks and memory go with it, and a failure spoils no other group.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/rls.h"
#include "utils/timestamp.h"

#include "advise/access.h"
#include "advise/advise.h"
#include "advise/candidate.h"
#include "advise/choose.h"
#include "advise/estimates.h"
#include "advise/existing.h"
#include "advise/memo.h"
#include "advise/outcome.h"
#include "advise/predicate.h"
#include "advise/verdict.h"
#include "base/attempt.h"
#include "base/compat.h"
#include "base/progress.h"
#include "base/settings.h"
#include "base/table.h"
#include "replay/sandbox.h"

/* Exemplars whose row estimates are closer than this are costed as one. */
#define ALIKE_ROWS 3.0
#define MAX_COSTED_EXEMPLARS 3

/*
 * Filling the budget is priced as this much gain (see move.c), but space is
 * never free and a small table's is not dear: the budget counts as between
 * half and all of the group's tables, and those as at least MIN_PRICED_BYTES.
 */
#define BUDGET_PRICE 2.0
#define MIN_PRICED_BYTES (128.0 * 1024 * 1024)
#define SMALL_DATABASE_BYTES (512.0 * 1024 * 1024)

#define SIZE_MARGIN 0.98
#define REFINEMENT_MS 120000

typedef struct Request
{
	const QbRegistry *registry;
	bool (*orderable)(Oid leaf);
	QbMemo *memo;	/* NULL on demand */
	bool on_demand; /* one statement, which a person asked about */
	double budget_share;
	double free_bytes;
	List *statements; /* of the group in hand */
	QbAdvice *advice;
} Request;

/* Has it not run since what served it expired, or for that long? */
static bool
is_dormant(const QbRegistry *registry, const QbStatement *statement)
{
	if (!TimestampDifferenceExceeds(
			statement->last_seen, GetCurrentTimestamp(),
			Min(qb_expire_after_s, SECS_PER_DAY) * 500))
		return false;

	foreach_ptr(QbOptimization, record,
				qb_registry_around(registry, statement))
	{
		if (record->state == QB_STATE_EXPIRED &&
			record->state_since > statement->last_seen)
			return true;
	}
	return GetCurrentTimestamp() - statement->last_seen >
		   Max(qb_expire_after_s, SECS_PER_DAY) * USECS_PER_SEC;
}

static bool
is_actionable(const QbRegistry *registry, const QbStatement *statement)
{
	foreach_ptr(QbPattern, pattern, statement->patterns)
	{
		if (qb_verdict_is_actionable(statement, pattern, NULL))
			return !is_dormant(registry, statement);
	}
	return false;
}

static bool
have_like_rows(List *accesses, List *others)
{
	ListCell *a;
	ListCell *b;

	forboth(a, accesses, b, others)
	{
		double ratio =
			((QbAccess *) lfirst(a))->rows / ((QbAccess *) lfirst(b))->rows;

		if (ratio > ALIKE_ROWS || ratio < 1 / ALIKE_ROWS)
			return false;
	}
	return list_length(accesses) == list_length(others);
}

static void
refuse(const Request *request, const QbReplay *replay)
{
	const char *cause =
		replay->cannot_plan ? replay->cannot_plan : "planning it failed";

	if (request->on_demand)
		ereport(ERROR,
				errcode(replay->sqlstate != 0 ? replay->sqlstate
											  : ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot advise this statement: %s",
					   replay->error ? replay->error : cause));
	qb_outcome_note(request->advice, replay->statement,
					psprintf("cannot be advised: %s", cause));
}

static void
add_query(const Request *request, QbModel *model, const QbStatement *statement)
{
	QbQuery *query = palloc0(sizeof(QbQuery));
	const QbReplay *refused = NULL;
	List *other_accesses = NIL;

	query->statement = statement;
	query->is_actionable =
		request->on_demand || is_actionable(request->registry, statement);

	foreach_ptr(QbExemplar, exemplar, statement->exemplars)
	{
		QbReplay *replay = qb_replay_prepare(statement, exemplar);
		List *accesses;

		if (replay->cannot_plan ||
			!qb_access_collect(model, replay, &accesses))
			refused = replay;
		else if (accesses == NIL)
			continue;
		else if (query->replays == NIL)
		{
			query->replays = list_make1(replay);
			query->accesses = accesses;
		}
		else
		{
			other_accesses = lappend(other_accesses, accesses);
			if (list_length(query->replays) < MAX_COSTED_EXEMPLARS &&
				!have_like_rows(query->accesses, accesses))
				query->replays = lappend(query->replays, replay);
		}
	}
	if (query->replays == NIL)
	{
		if (refused != NULL)
			refuse(request, refused);
		return;
	}

	qb_predicate_find_fixed(query, other_accesses);
	qb_estimates_calibrate(query);
	model->queries = lappend(model->queries, query);
	foreach_ptr(QbAccess, access, query->accesses)
	{
		access->table->queries =
			list_append_unique_ptr(access->table->queries, query);

		/* It is replayed as a SELECT, but has to visit the rows it changes. */
		foreach_ptr(QbWrite, write, statement->writes)
		{
			if (write->relid == access->table->relid &&
				write->rows_updated + write->rows_deleted > 0)
				access->needs_heap = true;
		}
	}
}

/* A one-off load says nothing about the writes to come. */
static void
add_writes(QbTable *table, List *statements)
{
	foreach_ptr(QbStatement, statement, statements)
	{
		foreach_ptr(QbWrite, write, statement->writes)
		{
			if (write->relid == table->relid &&
				statement->calls >= qb_min_calls)
				table->writes = lappend(table->writes, write);
		}
	}
}

/* Estimates come from a sample of all rows, which no view or policy limits. */
static void
check_may_sample(Oid relid)
{
	if (check_enable_rls(relid, InvalidOid, true) == RLS_ENABLED ||
		(pg_class_aclcheck(relid, GetUserId(), ACL_SELECT) != ACLCHECK_OK &&
		 pg_attribute_aclcheck_all(relid, GetUserId(), ACL_SELECT,
								   ACLMASK_ALL) != ACLCHECK_OK))
		ereport(
			ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg(
				"cannot advise on table %s, since you may not read all of it",
				qb_table_name(relid)));
}

static void
advise_group(void *arg)
{
	Request *request = arg;
	QbModel *model =
		qb_model_create(request->registry, request->memo, request->orderable);
	QbSearch search = {.model = model, .free_bytes = request->free_bytes};
	double bytes = 0;

	foreach_ptr(QbStatement, statement, request->statements)
	{
		if (statement->patterns != NIL || request->on_demand)
			add_query(request, model, statement);
	}

	/* Definitions must mean the same to whoever runs them. */
	SetConfigOption("search_path", "pg_catalog, pg_temp", PGC_USERSET,
					PGC_S_SESSION);

	foreach_ptr(QbTable, table, model->tables)
	{
		if (table->may_change)
		{
			if (request->on_demand)
				check_may_sample(table->relid);
			add_writes(table, request->statements);
			qb_existing_load(model, table);
			bytes += table->pages * BLCKSZ;
		}
	}
	foreach_ptr(QbQuery, query, model->queries)
	{
		if (query->is_actionable)
			qb_candidate_suggest_all(model, query);
	}
	foreach_ptr(QbCandidate, candidate, model->candidates)
		qb_candidate_link(candidate);

	search.price_per_byte =
		BUDGET_PRICE / (request->budget_share * Max(bytes, MIN_PRICED_BYTES));
	search.deadline =
		TimestampTzPlusMilliseconds(GetCurrentTimestamp(), REFINEMENT_MS);
	qb_choose_set(&search);
	qb_outcome_report(&search, request->advice);
	request->free_bytes = search.free_bytes;
}

/* Returns false, with the error's code and message, if the group failed. */
static bool
attempt_group(Request *request, QbAttempt *attempt)
{
	MemoryContext caller = CurrentMemoryContext;
	MemoryContext context = AllocSetContextCreate(
		caller, "query_booster advice", ALLOCSET_DEFAULT_SIZES);
	bool succeeded;

	*attempt = (QbAttempt){.roll_back = true};
	MemoryContextSwitchTo(context);
	succeeded = qb_sandbox_attempt(attempt, advise_group, request);
	MemoryContextSwitchTo(caller);
	if (!succeeded)
		attempt->message = pstrdup(attempt->message);
	MemoryContextDelete(context);
	return succeeded;
}

/* Advise on the group, or else note that it failed or has to wait. */
static void
advise_or_postpone(Request *request, QbGroup *group)
{
	MemoryContext context = CurrentMemoryContext;
	QbAdvice *advice = request->advice;
	int notes = list_length(advice->notes);
	QbAttempt attempt;
	volatile bool has_failed = false;

	request->statements = group->statements;
	PG_TRY();
	{
		has_failed = !attempt_group(request, &attempt);
	}
	PG_CATCH();
	{
		/* The attempt has been rolled back already. */
		if (geterrcode() != ERRCODE_LOCK_NOT_AVAILABLE)
			PG_RE_THROW();
		MemoryContextSwitchTo(context);
		FlushErrorState();
		advice->notes = list_truncate(advice->notes, notes);
		advice->postponed = lappend(advice->postponed, group);
	}
	PG_END_TRY();
	if (!has_failed)
		return;

	ereport(LOG, errcode(attempt.sqlstate),
			errmsg("query_booster could not advise on table %u: %s",
				   linitial_oid(group->tables), attempt.message));
	foreach_ptr(QbStatement, statement, group->statements)
		qb_outcome_note(advice, statement,
						"advising failed; the server log has the error");
}

static void
begin_request(Request *request, const QbRegistry *registry)
{
	int64 table_bytes = qb_table_database_bytes();
	double budget = (double) qb_settings_storage_budget(table_bytes);
	double share = budget / Max((double) table_bytes, SMALL_DATABASE_BYTES);

	request->registry = registry;
	request->advice = palloc0(sizeof(QbAdvice));
	request->budget_share = Min(Max(share, 0.5), 1);

	/* Leave a little for sizes that were underestimated. */
	request->free_bytes =
		SIZE_MARGIN * (budget - (double) qb_registry_used_bytes(registry));
}

QbAdvice *
qb_advise_groups(const QbRegistry *registry, List *groups,
				 bool (*orderable)(Oid leaf))
{
	Request request = {.orderable = orderable, .memo = qb_memo_load()};
	int done = 0;

	begin_request(&request, registry);
	foreach_ptr(QbGroup, group, groups)
	{
		bool has_work = false;

		foreach_oid(relid, group->tables)
			qb_memo_revisit(request.memo, relid);
		foreach_ptr(QbStatement, statement, group->statements)
			has_work = has_work || is_actionable(registry, statement);
		qb_progress_report("advising", linitial_oid(group->tables),
						   100.0 * done++ / list_length(groups));
		if (has_work)
			advise_or_postpone(&request, group);
	}
	qb_memo_save(request.memo);
	return request.advice;
}

QbAdvice *
qb_advise_statement(const QbRegistry *registry, const QbStatement *statement)
{
	Request request = {.on_demand = true,
					   .statements = list_make1((void *) statement)};
	QbAttempt attempt;

	begin_request(&request, registry);
	if (!attempt_group(&request, &attempt))
		ereport(ERROR, errcode(attempt.sqlstate),
				errmsg_internal("%s", attempt.message));
	return request.advice;
}
