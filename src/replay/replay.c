/*
 * replay.c
 *	  Planning and running a recorded statement, with no side effects.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/instrument.h"
#include "jit/jit.h"
#include "parser/analyze.h"
#include "parser/parse_param.h"
#include "parser/parse_type.h"
#include "parser/parser.h"
#include "rewrite/rewriteHandler.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "base/compat.h"
#include "replay/as_select.h"
#include "replay/jit_cost.h"
#include "replay/replay.h"
#include "replay/sandbox.h"
#include "replay/vet.h"

/* Parsing or planning takes this long only if it is waiting for a lock. */
#define QB_PLANNING_TIMEOUT_MS 10000

typedef struct Planning
{
	const QbReplay *replay;
	const QbLayout *layout;
	PlannedStmt *plan;
} Planning;

typedef struct Run
{
	Planning planning;
	DestReceiver *receiver;
	QbRunInspector inspect;
	void *arg;
	MemoryContext caller;
	instr_time started_at;
	BufferUsage buffers_at_start;
	bool is_started;
	bool is_measured;
	QbMeasurement *result;
} Run;

static ParamListInfo
read_params(const List *recorded)
{
	ParamListInfo params = makeParamList(list_length(recorded));
	ParamExternData *param = params->params;

	foreach_ptr(QbParam, source, recorded)
	{
		*param = (ParamExternData){.isnull = source->value == NULL,
								   .pflags = PARAM_FLAG_CONST,
								   .ptype = source->type};
		if (!param->isnull)
		{
			Oid input;
			Oid input_param;

			getTypeInputInfo(source->type, &input, &input_param);
			param->value =
				OidInputFunctionCall(input, source->value, input_param, -1);
		}
		param++;
	}
	return params;
}

/*
 * Analyze the SELECT and return how many parameters it has.  Other modules'
 * analysis hooks are not called: the tree no longer matches the text.
 */
static int
analyze_select(QbReplay *replay, const QbSelect *select)
{
	const List *recorded = replay->exemplar->params;
	ParseState *parser = make_parsestate(NULL);
	Oid *types = palloc(sizeof(Oid) * (list_length(recorded) +
									   list_length(select->parameter_types)));
	int count = 0;

	parser->p_sourcetext = replay->exemplar->text;
	foreach_ptr(QbParam, param, recorded)
		types[count++] = param->type;
	if (recorded != NIL)
		setup_parse_fixed_parameters(parser, types, count);
	else
	{
		foreach_node(TypeName, type, select->parameter_types)
			types[count++] = typenameTypeId(parser, type);
		setup_parse_variable_parameters(parser, &types, &count);
	}

	replay->query = transformStmt(parser, (Node *) select->select);
	if (recorded == NIL)
		check_variable_parameters(parser, replay->query);
	free_parsestate(parser);
	return count;
}

static void
prepare_step(void *arg)
{
	QbReplay *replay = arg;
	List *statements = raw_parser(replay->exemplar->text, RAW_PARSE_DEFAULT);
	QbSelect select;
	int parameter_count;

	if (list_length(statements) != 1)
	{
		replay->cannot_plan = statements == NIL
								  ? "it is empty"
								  : "it is more than one statement";
		return;
	}
	select = qb_as_select(linitial_node(RawStmt, statements)->stmt);
	if (select.select == NULL)
	{
		replay->cannot_plan =
			"it is not a SELECT, INSERT, UPDATE, DELETE or MERGE";
		return;
	}
	replay->cannot_run = select.cannot_run;
	replay->is_write = select.is_write;
	if (select.is_write)
		replay->cursor_options &= ~CURSOR_OPT_PARALLEL_OK;

	parameter_count = analyze_select(replay, &select);
	replay->query = linitial_node(Query, QueryRewrite(replay->query));
	qb_vet_query(replay, parameter_count);

	if (replay->exemplar->params != NIL)
		replay->params = read_params(replay->exemplar->params);
	else if (parameter_count > 0 && replay->cannot_run == NULL)
		replay->cannot_run = "its parameters have no values";
}

static const char *
describe_failure(const QbAttempt *attempt)
{
	if (attempt->timed_out)
		return "it timed out waiting for a lock";
	switch (attempt->sqlstate)
	{
		case ERRCODE_INSUFFICIENT_PRIVILEGE:
			return "its role lacks a privilege that it needs";
		case ERRCODE_UNDEFINED_TABLE:
			return "it names a table that is temporary or does not exist";
		case ERRCODE_FEATURE_NOT_SUPPORTED:
			return "it uses WHERE CURRENT OF or something else that a replay cannot";
		case ERRCODE_E_R_E_PROHIBITED_SQL_STATEMENT_ATTEMPTED:
			return "parsing it calls a function that may have side effects";
		default:
			return psprintf("parsing it fails with SQLSTATE %s",
							unpack_sql_state(attempt->sqlstate));
	}
}

QbReplay *
qb_replay_prepare(const QbStatement *statement, const QbExemplar *exemplar)
{
	QbReplay *replay = palloc0(sizeof(QbReplay));
	QbAttempt attempt = {.timeout_ms = QB_PLANNING_TIMEOUT_MS};

	replay->statement = statement;
	replay->exemplar = exemplar;
	replay->cursor_options = exemplar->cursor_options;

	/* This also keeps a role of InvalidOid from meaning our own. */
	if (!SearchSysCacheExists1(AUTHOID, ObjectIdGetDatum(statement->key.role)))
		replay->cannot_plan = "its role no longer exists";
	else if (!qb_sandbox_run(replay, &attempt, prepare_step, replay))
	{
		replay->cannot_plan = describe_failure(&attempt);
		replay->sqlstate = attempt.sqlstate;
		replay->error = attempt.message;
	}

	if (replay->cannot_plan != NULL)
	{
		replay->cannot_run = replay->cannot_plan;
		replay->query = NULL;
	}
	return replay;
}

PlannedStmt *
qb_replay_plan_in_sandbox(const QbReplay *replay, const QbLayout *layout)
{
	const QbExemplar *exemplar = replay->exemplar;

	return qb_steer_plan(layout, replay->statement->key.shape,
						 copyObject(replay->query), exemplar->text,
						 replay->cursor_options,
						 exemplar->generic_plan ? NULL : replay->params);
}

static void
plan_step(void *arg)
{
	Planning *planning = arg;

	planning->plan =
		qb_replay_plan_in_sandbox(planning->replay, planning->layout);
}

/* The attempt's error, unless that is the sandbox's doing; or 0. */
static int
statements_error(const QbAttempt *attempt)
{
	if (attempt->timed_out ||
		attempt->sqlstate == ERRCODE_E_R_E_PROHIBITED_SQL_STATEMENT_ATTEMPTED)
		return 0;
	return attempt->sqlstate;
}

PlannedStmt *
qb_replay_try_plan(const QbReplay *replay, const QbLayout *layout,
				   int *sqlstate)
{
	Planning planning = {.replay = replay, .layout = layout};
	QbAttempt attempt = {.timeout_ms = QB_PLANNING_TIMEOUT_MS};

	*sqlstate = 0;
	if (replay->cannot_plan != NULL)
		return NULL;
	if (qb_sandbox_run(replay, &attempt, plan_step, &planning))
		return planning.plan;

	/* The message may hold constants. */
	elog(DEBUG1, "planning a replay failed with SQLSTATE %s",
		 unpack_sql_state(attempt.sqlstate));
	*sqlstate = statements_error(&attempt);
	return NULL;
}

PlannedStmt *
qb_replay_plan(const QbReplay *replay, const QbLayout *layout)
{
	int sqlstate;

	return qb_replay_try_plan(replay, layout, &sqlstate);
}

static void
measure(Run *run)
{
	BufferUsage used = {0};
	instr_time elapsed;

	INSTR_TIME_SET_CURRENT(elapsed);
	INSTR_TIME_SUBTRACT(elapsed, run->started_at);
	run->result->ms = INSTR_TIME_GET_MILLISEC(elapsed);

	if (run->is_started)
		BufferUsageAccumDiff(&used, &pgBufferUsage, &run->buffers_at_start);
	run->result->buffers =
		(double) (used.shared_blks_hit + used.shared_blks_read +
				  used.temp_blks_read + used.temp_blks_written);
	run->is_measured = true;
}

static void
run_step(void *arg)
{
	Run *run = arg;
	const QbReplay *replay = run->planning.replay;
	QueryDesc *query;

	/* Nodes' own timers and counters would slow plans of many rows most. */
	int instruments = INSTRUMENT_ROWS;

	if (run->inspect != NULL)
		instruments |= INSTRUMENT_TIMER | INSTRUMENT_BUFFERS;

	INSTR_TIME_SET_CURRENT(run->started_at);
	plan_step(&run->planning);

	/* LLVM cannot be cancelled.  Parallel workers go by these flags too. */
	run->result->compile_ms = qb_jit_cost_estimate(run->planning.plan);
	run->planning.plan->jitFlags = PGJIT_NONE;

	/* To a parallel worker a cut-off is FATAL, which should alarm nobody. */
	if (run->planning.plan->parallelModeNeeded)
		set_config_option("log_min_messages", "panic", PGC_SUSET,
						  PGC_S_SESSION, GUC_ACTION_SAVE, true, ERROR, false);

	query = CreateQueryDesc(run->planning.plan, QB_REPLAY_TEXT,
							GetActiveSnapshot(), InvalidSnapshot,
							run->receiver, replay->params, NULL, instruments);
	ExecutorStart(query, 0);

	/* Pages read until now were catalogs, which only a first run needs. */
	run->buffers_at_start = pgBufferUsage;
	run->is_started = true;
	ExecutorRun(query, ForwardScanDirection, replay->exemplar->row_limit);
	ExecutorFinish(query);
	measure(run);

	if (run->inspect != NULL)
	{
		MemoryContext own = MemoryContextSwitchTo(run->caller);

		run->inspect(query, run->arg);
		MemoryContextSwitchTo(own);
	}
	ExecutorEnd(query);
	FreeQueryDesc(query);
}

static bool
run_once(Run *run, double timeout_ms)
{
	const QbReplay *replay = run->planning.replay;
	QbAttempt attempt = {.timeout_ms = timeout_ms, .roll_back = true};
	MemoryContext scratch;
	bool succeeded;

	*run->result = (QbMeasurement){0};
	if (replay->cannot_run != NULL)
		return false;

	run->caller = CurrentMemoryContext;
	scratch = AllocSetContextCreate(run->caller, "query_booster replay",
									ALLOCSET_DEFAULT_SIZES);
	MemoryContextSwitchTo(scratch);
	INSTR_TIME_SET_CURRENT(run->started_at);
	succeeded = qb_sandbox_run(replay, &attempt, run_step, run);
	MemoryContextSwitchTo(run->caller);

	if (attempt.timed_out)
	{
		if (!run->is_measured)
			measure(run);
		run->result->cut_off = true;
	}
	run->result->sqlstate = statements_error(&attempt);
	MemoryContextDelete(scratch);
	return succeeded || attempt.timed_out;
}

bool
qb_replay_run(const QbReplay *replay, const QbLayout *layout,
			  double timeout_ms, QbRunInspector inspect, void *arg,
			  QbMeasurement *result)
{
	Run run = {.planning = {.replay = replay, .layout = layout},
			   .receiver = None_Receiver,
			   .inspect = inspect,
			   .arg = arg,
			   .result = result};

	return run_once(&run, timeout_ms);
}

bool
qb_replay_run_into(const QbReplay *replay, const QbLayout *layout,
				   double timeout_ms, DestReceiver *receiver,
				   QbMeasurement *result)
{
	Run run = {.planning = {.replay = replay, .layout = layout},
			   .receiver = receiver,
			   .result = result};

	return run_once(&run, timeout_ms);
}
