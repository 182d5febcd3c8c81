/*
 * capture.c
 *	  The hooks that record users' statements.
 *
 * Most calls pay for a choice in ExecutorStart and a timer in ExecutorRun, and
 * leave nothing behind.  A call is followed if it is chosen, if it is a
 * cursor, or from the moment that it proves slow.  It is recorded as soon as
 * it has produced its last row, while its parameters are sure to be valid.
 *
 * A call that fails or is cancelled is recorded as its error passes on the way
 * out.  An error context callback would not do: it is also called for notices,
 * and for errors that a function inside the statement goes on to handle.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "commands/extension.h"
#include "executor/executor.h"
#include "lib/ilist.h"
#include "miscadmin.h"
#include "parser/analyze.h"
#include "tcop/pquery.h"
#include "tcop/tcopprot.h"
#include "tcop/utility.h"

#include "base/compat.h"
#include "base/install.h"
#include "base/settings.h"
#include "capture/call.h"
#include "capture/capture.h"
#include "capture/count.h"
#include "capture/failure.h"
#include "capture/origin.h"
#include "capture/sample.h"
#include "capture/variables.h"
#include "workload/store.h"

/* A plan that costs less cannot have enough rows to be spared the counting. */
#define LARGE_PLAN 1000.0

/* A call that is followed.  Lives in its executor's memory. */
typedef struct Followed
{
	QbCall call;
	int weight;	   /* if it proves quick */
	Portal portal; /* NULL unless that can run it further */
	uint64 rows;
	bool recorded;
	MemoryContextCallback on_free;
	dlist_node link;
} Followed;

/* One ExecutorRun or ExecutorFinish in progress. */
typedef struct Run
{
	QueryDesc *query;
	instr_time started;
	int64 buffers_before;

	/* An error may come inside a function that has changed these. */
	Oid role;
	const char *search_path; /* may have been freed since */
} Run;

bool qb_capture_suspended = false;

static dlist_head followed_calls = DLIST_STATIC_INIT(followed_calls);

static post_parse_analyze_hook_type prev_post_parse_analyze_hook;
static ExecutorStart_hook_type prev_ExecutorStart;
static ExecutorRun_hook_type prev_ExecutorRun;
static ExecutorFinish_hook_type prev_ExecutorFinish;
static ExecutorEnd_hook_type prev_ExecutorEnd;
static ProcessUtility_hook_type prev_ProcessUtility;

/* Those conditions for capturing that cost next to nothing to test. */
static inline bool
switched_on(void)
{
	return qb_mode != QB_MODE_OFF && !qb_paused && !qb_capture_suspended &&
		   !IsParallelWorker();
}

/*
 * The server's walkers and output functions raise at the end of the stack, so
 * they get half of it.  Only replacing the stack's base tells where that is.
 */
static bool
has_stack_to_spare(void)
{
	pg_stack_base_t base = set_stack_base();
	ptrdiff_t used = base - set_stack_base();

	restore_stack_base(base);
	return Max(used, -used) / 1024 < max_stack_depth / 2;
}

/* The others, but for the one that takes a catalog. */
static bool
may_record(void)
{
	return !creating_extension && !IsBinaryUpgrade && IsTransactionState() &&
		   has_stack_to_spare();
}

static bool
capturing(void)
{
	return switched_on() && may_record() && qb_install_created();
}

static void
unfollow(void *followed)
{
	dlist_delete(&((Followed *) followed)->link);
}

/* The callback that ends the following also finds it, in constant time. */
static inline Followed *
find_followed(const QueryDesc *query)
{
	const MemoryContextCallback *callback =
		query->estate->es_query_cxt->reset_cbs;

	for (; unlikely(callback != NULL); callback = callback->next)
	{
		if (callback->func == unfollow)
			return callback->arg;
	}
	return NULL;
}

/* REFRESH runs a view's query, as its owner, under the caller's text. */
static bool
is_refresh(const QueryDesc *query)
{
	return query->dest != NULL && query->dest->mydest == DestTransientRel;
}

static Followed *
follow(QueryDesc *query, Oid role, const char *search_path, int weight,
	   Portal portal)
{
	MemoryContext memory = query->estate->es_query_cxt;
	Followed *followed = MemoryContextAllocZero(memory, sizeof(Followed));

	followed->call.query = query;
	followed->call.role = role;
	followed->call.search_path = MemoryContextStrdup(memory, search_path);
	followed->call.in_function = qb_origin_in_function();
	followed->call.cursor_options = CURSOR_OPT_PARALLEL_OK;
	if (portal != NULL && (portal->cursorOptions & CURSOR_OPT_FAST_PLAN))
		followed->call.cursor_options =
			portal->cursorOptions &
			(CURSOR_OPT_FAST_PLAN | CURSOR_OPT_NO_SCROLL);
	followed->weight = weight;
	followed->portal = portal;

	followed->recorded = is_refresh(query);

	followed->on_free.func = unfollow;
	followed->on_free.arg = followed;
	MemoryContextRegisterResetCallback(memory, &followed->on_free);
	dlist_push_head(&followed_calls, &followed->link);
	return followed;
}

static void
record(Followed *followed)
{
	QbCall *call = &followed->call;

	if (followed->recorded)
		return;
	followed->recorded = true;

	call->weight =
		call->cancelled || qb_sample_is_slow(call->elapsed_ms, call->buffers)
			? 1
			: followed->weight;
	if (call->weight > 0 && capturing())
	{
		double known_calls = qb_call_record(call);

		qb_sample_learn(call->query->plannedstmt, call->elapsed_ms,
						call->buffers, followed->weight > 0, known_calls);
	}
}

/* Record a cursor that is being closed before its last row. */
static void
record_unfinished(Followed *followed)
{
	if (followed->portal != NULL && followed->rows > 0)
	{
		followed->call.row_limit = followed->rows;
		record(followed);
	}
}

/* The portal that is being started for this query, if any. */
static inline Portal
starting_portal(const QueryDesc *query)
{
	Portal portal = ActivePortal;

	return portal != NULL && portal->status == PORTAL_DEFINED &&
				   portal->sourceText == query->sourceText
			   ? portal
			   : NULL;
}

/* Sets *shape if it has to work that out, to spare doing so again. */
static bool
needs_counts(QueryDesc *query, uint64 *shape)
{
	QbCall call = {.query = query,
				   .role = GetUserId(),
				   .search_path = namespace_search_path};
	QbStatementKey key;

	if (query->plannedstmt->planTree->total_cost < LARGE_PLAN)
		return true;
	key = qb_call_key(&call);
	*shape = key.shape;
	return qb_store_needs_counts(&key);
}

static pg_noinline void
start_followed(QueryDesc *query, int eflags, int weight)
{
	Portal portal = starting_portal(query);
	uint64 shape = 0;

	if (weight > 0 && capturing() && needs_counts(query, &shape))
		query->instrument_options |= QB_INSTRUMENT_COUNTS;
	prev_ExecutorStart(query, eflags);
	qb_count_trim(query);
	follow(query, GetUserId(), namespace_search_path, weight, portal)
		->call.shape = shape;
}

static void
capture_ExecutorStart(QueryDesc *query, int eflags)
{
	if (query->plannedstmt->relationOids != NIL && switched_on() &&
		!(eflags & EXEC_FLAG_EXPLAIN_ONLY))
	{
		int weight = qb_sample_choose(query->plannedstmt);
		Portal portal = starting_portal(query);

		if (weight > 0 || (portal != NULL && portal->name[0] != '\0'))
			start_followed(query, eflags, weight);
		else
			prev_ExecutorStart(query, eflags);
	}
	else
	{
		prev_ExecutorStart(query, eflags);
		if (IsParallelWorker())
			qb_count_trim(query);
	}
}

static inline int64
buffers_used(void)
{
	return pgBufferUsage.shared_blks_hit + pgBufferUsage.shared_blks_read;
}

static inline double
ms_since(instr_time started)
{
	instr_time now;

	INSTR_TIME_SET_CURRENT(now);
	INSTR_TIME_SUBTRACT(now, started);
	return INSTR_TIME_GET_MILLISEC(now);
}

/*
 * Is the path that the run began with still in memory?  A function that sets
 * another leaves the old one on the setting's stack, to be restored.
 */
static bool
path_is_kept(const Run *run)
{
	if (run->search_path == namespace_search_path)
		return true;
	for (const GucStack *saved =
			 find_option("search_path", false, true, DEBUG5)->stack;
		 saved != NULL; saved = saved->prev)
	{
		if (saved->prior.val.stringval == run->search_path)
			return true;
	}
	return false;
}

static Portal
portal_of(const QueryDesc *query)
{
	return ActivePortal != NULL && ActivePortal->queryDesc == query
			   ? ActivePortal
			   : NULL;
}

/* Does the run tell all that we need of a call that was not followed? */
static bool
can_take_up(const Run *run)
{
	Portal portal = portal_of(run->query);

	/* Who opened a cursor is not known, if capture was off then. */
	return run->query->plannedstmt->relationOids != NIL && switched_on() &&
		   (portal == NULL || portal->name[0] == '\0') && path_is_kept(run);
}

/* Add the run to its call.  Returns NULL if that is not to be followed. */
static pg_noinline Followed *
account(const Run *run, double elapsed_ms)
{
	QueryDesc *query = run->query;
	Followed *followed = find_followed(query);

	if (followed == NULL)
	{
		if (!can_take_up(run))
			return NULL;
		followed =
			follow(query, run->role, run->search_path, 0, portal_of(query));
	}
	followed->call.elapsed_ms += elapsed_ms;
	followed->call.buffers += (double) (buffers_used() - run->buffers_before);
	return followed;
}

static void
record_cancellation(const Run *run)
{
	Followed *followed = account(run, ms_since(run->started));

	if (followed != NULL)
	{
		followed->call.cancelled = true;
		record(followed);
	}
}

/* This does not follow the call, because there may be no memory for that. */
static void
record_failure(const Run *run, int sqlstate)
{
	const Followed *followed = find_followed(run->query);
	QbCall call = {.query = run->query,
				   .role = run->role,
				   .search_path = run->search_path,
				   .in_function = qb_origin_in_function(),
				   .cursor_options = CURSOR_OPT_PARALLEL_OK};

	if (followed != NULL)
		call = followed->call;
	else if (!can_take_up(run))
		return;

	call.weight = call.elapsed_ms = 0;
	if (switched_on() && may_record() && !is_refresh(run->query))
		qb_failure_record(&call, sqlstate);
}

static pg_noinline void
after_error(const Run *run)
{
	static TimestampTz unfinished_in = 0;
	TimestampTz statement = GetCurrentStatementStartTimestamp();
	int sqlstate = geterrcode();

	/*
	 * Should this raise after all, as for want of memory, the calls around
	 * this one must not try again: the server panics at a few nested errors.
	 */
	if (unfinished_in == statement)
		return;
	unfinished_in = statement;

	if (sqlstate == ERRCODE_QUERY_CANCELED)
		record_cancellation(run);
	else
		record_failure(run, sqlstate);
	unfinished_in = 0;
}

static inline void
begin_run(Run *run, QueryDesc *query)
{
	run->query = query;
	run->role = GetUserId();
	run->search_path = namespace_search_path;
	run->buffers_before = buffers_used();
	INSTR_TIME_SET_CURRENT(run->started);
}

/* Returns the call, if it is followed. */
static inline Followed *
end_run(const Run *run)
{
	double elapsed_ms = ms_since(run->started);

	if (likely(elapsed_ms < QB_SLOW_MS && find_followed(run->query) == NULL))
		return NULL;
	return account(run, elapsed_ms);
}

/* count is the number of rows that the run was to stop at, or 0. */
static pg_noinline void
after_run(Followed *followed, uint64 count)
{
	const QueryDesc *query = followed->call.query;

	if (count > 0 && query->operation == CMD_SELECT)
	{
		followed->call.cursor_options &= ~CURSOR_OPT_PARALLEL_OK;
		followed->rows += query->estate->es_processed;
		if (followed->portal == NULL)
			followed->call.row_limit = count;
		else if (query->estate->es_processed == count)
			return;
	}
	if (!query->plannedstmt->hasModifyingCTE)
		record(followed);
}

static void
capture_ExecutorRun(QB_EXECUTOR_RUN_PARAMS)
{
	Run run;
	Followed *followed;

	begin_run(&run, query);
	PG_TRY();
	{
		prev_ExecutorRun(QB_EXECUTOR_RUN_ARGS);
	}
	PG_CATCH();
	{
		after_error(&run);
		PG_RE_THROW();
	}
	PG_END_TRY();
	followed = end_run(&run);
	if (followed != NULL && !ScanDirectionIsNoMovement(direction))
		after_run(followed, count);
}

/* A WITH that writes may do its work only now. */
static pg_noinline void
finish_writes(QueryDesc *query)
{
	Run run;
	Followed *followed;

	begin_run(&run, query);
	PG_TRY();
	{
		prev_ExecutorFinish(query);
	}
	PG_CATCH();
	{
		after_error(&run);
		PG_RE_THROW();
	}
	PG_END_TRY();
	followed = end_run(&run);
	if (followed != NULL)
		record(followed);
}

static void
capture_ExecutorFinish(QueryDesc *query)
{
	if (unlikely(query->plannedstmt->hasModifyingCTE))
		finish_writes(query);
	else
		prev_ExecutorFinish(query);
}

static void
capture_ExecutorEnd(QueryDesc *query)
{
	Followed *followed = find_followed(query);

	if (followed != NULL)
		record_unfinished(followed);
	prev_ExecutorEnd(query);
}

/* ROLLBACK drops cursors without ExecutorEnd. */
static void
record_open_cursors(void)
{
	dlist_iter iter;

	if (!IsTransactionState())
		return;
	dlist_foreach(iter, &followed_calls)
	{
		Followed *followed = dlist_container(Followed, link, iter.cur);

		if (followed->portal != NULL &&
			followed->portal->status == PORTAL_READY)
			record_unfinished(followed);
	}
}

static void
capture_ProcessUtility(PlannedStmt *plan, const char *source,
					   bool read_only_tree, ProcessUtilityContext context,
					   ParamListInfo params, QueryEnvironment *environment,
					   DestReceiver *dest, QueryCompletion *completion)
{
	Node *command = plan->utilityStmt;

	if (IsA(command, CopyStmt) && ((CopyStmt *) command)->is_from &&
		capturing())
	{
		QueryCompletion own_completion = {0};
		instr_time started;

		if (completion == NULL)
			completion = &own_completion;
		INSTR_TIME_SET_CURRENT(started);
		prev_ProcessUtility(plan, source, read_only_tree, context, params,
							environment, dest, completion);
		qb_call_record_copy(plan, source, completion->nprocessed,
							ms_since(started));
		return;
	}

	if (IsA(command, TransactionStmt) &&
		((TransactionStmt *) command)->kind == TRANS_STMT_ROLLBACK)
		record_open_cursors();
	prev_ProcessUtility(plan, source, read_only_tree, context, params,
						environment, dest, completion);
}

/*
 * The query inside a DECLARE, EXPLAIN or CREATE TABLE AS does not know where
 * it is in a string of several statements.
 */
static void
locate_inner_query(const Query *command)
{
	Query *inner = UtilityContainsQuery(command->utilityStmt);

	if (inner != NULL && inner->stmt_location == 0 && inner->stmt_len == 0)
	{
		inner->stmt_location = command->stmt_location;
		inner->stmt_len = command->stmt_len;
	}
}

static void
capture_post_parse_analyze(ParseState *parse, Query *query,
						   JumbleState *jumble)
{
	if (query->utilityStmt != NULL)
		locate_inner_query(query);

	/* A function's plans are cached, and capture may be switched on later. */
	if (parse->p_post_columnref_hook != NULL)
		qb_variables_note(parse, query);

	if (prev_post_parse_analyze_hook != NULL)
		prev_post_parse_analyze_hook(parse, query, jumble);
}

void
qb_capture_init(void)
{
	qb_sample_init();

	prev_post_parse_analyze_hook = post_parse_analyze_hook;
	post_parse_analyze_hook = capture_post_parse_analyze;
	prev_ExecutorStart =
		ExecutorStart_hook ? ExecutorStart_hook : standard_ExecutorStart;
	ExecutorStart_hook = capture_ExecutorStart;
	prev_ExecutorRun =
		ExecutorRun_hook ? ExecutorRun_hook : standard_ExecutorRun;
	ExecutorRun_hook = capture_ExecutorRun;
	prev_ExecutorFinish =
		ExecutorFinish_hook ? ExecutorFinish_hook : standard_ExecutorFinish;
	ExecutorFinish_hook = capture_ExecutorFinish;
	prev_ExecutorEnd =
		ExecutorEnd_hook ? ExecutorEnd_hook : standard_ExecutorEnd;
	ExecutorEnd_hook = capture_ExecutorEnd;
	prev_ProcessUtility =
		ProcessUtility_hook ? ProcessUtility_hook : standard_ProcessUtility;
	ProcessUtility_hook = capture_ProcessUtility;
}
