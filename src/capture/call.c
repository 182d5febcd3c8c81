/*
 * call.c
 *	  Recording one execution of a statement in the workload.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xlog.h"
#include "catalog/namespace.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "base/settings.h"
#include "capture/walk.h"
#include "capture/call.h"
#include "capture/exemplar.h"
#include "capture/table.h"
#include "workload/shape.h"
#include "workload/store.h"

/*
 * Counting a row takes a few nanoseconds.  A statement that counts this many
 * has only one call in every CALLS_TO_SPARE + 1 counted, once it is known.
 */
#define MANY_ROWS 100000
#define CALLS_TO_SPARE 15

#define TEMPORARY_TABLE "it uses a temporary table"

/* Interrupts are held throughout, so that none is raised from our code. */
static MemoryContext
begin_recording(void)
{
	static MemoryContext scratch = NULL;

	if (scratch == NULL)
		scratch = AllocSetContextCreate(
			TopMemoryContext, "query_booster capture", ALLOCSET_DEFAULT_SIZES);
	HOLD_INTERRUPTS();
	return MemoryContextSwitchTo(scratch);
}

static void
end_recording(MemoryContext caller)
{
	MemoryContextReset(MemoryContextSwitchTo(caller));
	RESUME_INTERRUPTS();
}

static QbStatementKey
make_key(const PlannedStmt *plan, const char *source, uint64 shape, Oid role,
		 const char *search_path)
{
	QbStatementKey key = {
		.database = MyDatabaseId,
		.role = role,
		.shape = shape != 0 ? shape
							: qb_shape_of(source, plan->stmt_location,
										  plan->stmt_len),
		.context = hash_bytes((const unsigned char *) search_path,
							  (int) strlen(search_path))};

	/* Where the text is not the statement's own, tell them apart by table. */
	if (!qb_exemplar_has_source(plan) && plan->relationOids != NIL)
		key.context = qb_shape_mix(key.context + plan->commandType,
								   linitial_oid(plan->relationOids));
	return key;
}

QbStatementKey
qb_call_key(const QbCall *call)
{
	return make_key(call->query->plannedstmt, call->query->sourceText,
					call->shape, call->role, call->search_path);
}

static char *
query_text(const PlannedStmt *plan, const char *source)
{
	return qb_shape_text(source, plan->stmt_location, plan->stmt_len,
						 QB_MAX_QUERY_BYTES);
}

static void
add_exemplar(QbStatement *statement, const QbCall *call)
{
	char **reason = &statement->no_exemplar_reason;
	bool failed = statement->last_failed != 0;
	QbDraft draft;

	if (qb_exemplar_begin(&draft, call, statement->patterns != NIL, reason) &&
		(failed || qb_store_takes_exemplar(&statement->key, draft.exemplar,
										   statement->last_seen)) &&
		qb_exemplar_finish(&draft, call, reason))
	{
		draft.exemplar->failed = failed;
		statement->exemplars = list_make1(draft.exemplar);
	}
}

static double
record(const QbCall *call, const QbAccesses *accesses)
{
	const PlannedStmt *plan = call->query->plannedstmt;
	QbStatement statement = {.key = qb_call_key(call),
							 .queryid = (int64) plan->queryId,
							 .calls = call->weight,
							 .total_ms = call->weight * call->elapsed_ms,
							 .cancelled_calls =
								 call->cancelled ? call->weight : 0,
							 .recent_ms = call->elapsed_ms,
							 .recent_buffers = call->buffers,
							 .last_seen = GetCurrentTimestamp(),
							 .remote = RecoveryInProgress(),
							 .keep_private = !qb_save_constants,
							 .patterns = accesses->patterns,
							 .writes = accesses->writes};
	QbStoreNeeds needs =
		qb_store_needs(&statement.key, call->elapsed_ms, statement.last_seen);

	if (needs.query)
		statement.query = query_text(plan, call->query->sourceText);
	if (accesses->temporary_table)
		statement.no_exemplar_reason = TEMPORARY_TABLE;
	else if (needs.exemplar)
		add_exemplar(&statement, call);

	return qb_store_record(
		&statement, accesses->rows_counted >= MANY_ROWS ? CALLS_TO_SPARE : 0);
}

double
qb_call_record(const QbCall *call)
{
	MemoryContext caller = begin_recording();
	QbAccesses accesses;
	double known_calls = 0;

	qb_walk_plan(call, &accesses);
	if (accesses.user_table)
		known_calls = record(call, &accesses);
	end_recording(caller);
	return known_calls;
}

void
qb_call_record_failure(const QbCall *call, QbStatement *failure,
					   bool may_look_up)
{
	MemoryContext caller = begin_recording();
	const PlannedStmt *plan = call->query->plannedstmt;
	QbAccesses accesses;

	if (may_look_up)
		qb_walk_plan(call, &accesses);
	else
		qb_walk_open_tables(call, &accesses);

	if (accesses.patterns != NIL)
	{
		failure->queryid = (int64) plan->queryId;
		failure->query = query_text(plan, call->query->sourceText);
		failure->first_seen = failure->last_seen = failure->last_failed;
		failure->keep_private = !qb_save_constants;
		failure->patterns = accesses.patterns;
		failure->writes = accesses.writes;
		if (!may_look_up)
			failure->no_exemplar_reason = "it failed with a system error";
		else if (accesses.temporary_table)
			failure->no_exemplar_reason = TEMPORARY_TABLE;
		else
			add_exemplar(failure, call);
		qb_store_record_failure(failure);
	}
	end_recording(caller);
}

/* A trigger may have changed the role, so this must check no right. */
static Oid
find_table(const RangeVar *name)
{
	if (name->schemaname == NULL)
		return RelnameGetRelid(name->relname);
	return get_relname_relid(name->relname,
							 get_namespace_oid(name->schemaname, true));
}

void
qb_call_record_copy(const PlannedStmt *copy, const char *source, uint64 rows,
					double elapsed_ms)
{
	MemoryContext caller = begin_recording();
	Oid relid = find_table(castNode(CopyStmt, copy->utilityStmt)->relation);
	Relation table = OidIsValid(relid) ? RelationIdGetRelation(relid) : NULL;

	if (table != NULL && qb_captured_table_is_users(table))
	{
		QbWrite write = {.relid = qb_captured_table_root(table),
						 .rows_inserted = (double) rows};
		QbStatement statement = {.key = make_key(copy, source, 0, GetUserId(),
												 namespace_search_path),
								 .queryid = (int64) copy->queryId,
								 .query = query_text(copy, source),
								 .calls = 1,
								 .total_ms = elapsed_ms,
								 .recent_ms = elapsed_ms,
								 .last_seen = GetCurrentTimestamp(),
								 .no_exemplar_reason = "it is a COPY",
								 .writes = list_make1(&write)};

		qb_store_record(&statement, 0);
	}
	if (table != NULL)
		RelationClose(table);
	end_recording(caller);
}
