/*
 * sandbox.c
 *	  The conditions under which every step of a replay runs.
 *
 * Vetting a statement cannot find all the code that it reaches: the parser
 * runs a domain's checks on an array literal before there is a tree to vet,
 * and the planner evaluates expressions from the catalog.  So while a step
 * runs, two hooks stop any such call before it starts.  The object access hook
 * sees every function in an expression that is about to be evaluated; the
 * function manager's sees direct calls, such as a selectivity estimator's.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/dependency.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "fmgr.h"
#include "postmaster/bgworker.h"
#include "tcop/tcopprot.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "base/compat.h"
#include "capture/capture.h"
#include "replay/sandbox.h"

typedef struct Step
{
	const QbExemplar *exemplar;
	void (*run)(void *arg);
	void *arg;
} Step;

typedef struct IndexReading
{
	Relation index;
	QbIndexClauses *clauses;
} IndexReading;

static object_access_hook_type prev_object_access_hook;
static needs_fmgr_hook_type prev_needs_fmgr_hook;
static fmgr_hook_type prev_fmgr_hook;

static bool in_sandbox;

static bool
is_harmless_builtin(const FormData_pg_proc *function)
{
	switch (function->oid)
	{
		/* Volatile only in what they return. */
		case F_CLOCK_TIMESTAMP:
		case F_GEN_RANDOM_UUID:
		case F_TIMEOFDAY:
			return true;

		/* Stable, but they use up a transaction ID. */
		case F_PG_CURRENT_XACT_ID:
		case F_TXID_CURRENT:
			return false;

		default:
			break;
	}
	if (function->provolatile == PROVOLATILE_VOLATILE)
		return strcmp(NameStr(function->proname), "random") == 0;

	/* table_to_xml() and its relatives run queries. */
	return strstr(NameStr(function->proname), "_to_xml") == NULL;
}

static bool
is_compiled(const FormData_pg_proc *function)
{
	return function->prolang == ClanguageId ||
		   function->prolang == INTERNALlanguageId;
}

/*
 * Only a superuser can create a compiled function, so its label is believed.
 * Anyone can create an aggregate, and stable set-returning functions, such as
 * crosstab(), tend to run queries.
 */
static bool
is_harmless_addition(const FormData_pg_proc *function)
{
	if (!is_compiled(function) ||
		function->provolatile == PROVOLATILE_VOLATILE ||
		(function->provolatile == PROVOLATILE_STABLE && function->proretset))
		return false;
	return (function->prolang == INTERNALlanguageId &&
			function->prokind == PROKIND_FUNCTION) ||
		   OidIsValid(
			   getExtensionOfObject(ProcedureRelationId, function->oid));
}

static bool
test_function(Oid function, bool (*test)(const FormData_pg_proc *))
{
	HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
	bool result;

	if (!HeapTupleIsValid(tuple))
		return false;
	result = test((Form_pg_proc) GETSTRUCT(tuple));
	ReleaseSysCache(tuple);
	return result;
}

bool
qb_sandbox_allows_function(Oid function)
{
	return test_function(function, function < FirstNormalObjectId
									   ? is_harmless_builtin
									   : is_harmless_addition);
}

/*
 * The server itself calls compiled support functions, whatever their label.
 * Watching a function keeps the planner from inlining it, also in the index
 * expressions that the relcache keeps, so SQL functions that could be in one
 * are not watched.  They can only run a SELECT, whose calls are checked too.
 */
static bool
needs_no_watching(const FormData_pg_proc *function)
{
	return is_compiled(function) ||
		   (function->prolang == SQLlanguageId && !function->proretset &&
			function->provolatile != PROVOLATILE_VOLATILE);
}

static bool
is_watched(Oid function)
{
	return in_sandbox && function >= FirstNormalObjectId &&
		   !test_function(function, needs_no_watching);
}

static void
refuse_call(Oid function)
{
	ereport(ERROR, errcode(ERRCODE_E_R_E_PROHIBITED_SQL_STATEMENT_ATTEMPTED),
			errmsg("cannot call function \"%s\" in a replay",
				   get_func_name(function)),
			errdetail("It may have side effects."));
}

static void
check_object_access(ObjectAccessType access, Oid classid, Oid objectid,
					int subid, void *arg)
{
	if (in_sandbox && access == OAT_FUNCTION_EXECUTE &&
		!qb_sandbox_allows_function(objectid))
		refuse_call(objectid);
	if (prev_object_access_hook != NULL)
		prev_object_access_hook(access, classid, objectid, subid, arg);
}

static bool
needs_call_check(Oid function)
{
	return is_watched(function) ||
		   (prev_needs_fmgr_hook != NULL && prev_needs_fmgr_hook(function));
}

static void
check_call(FmgrHookEventType event, FmgrInfo *call, Datum *private)
{
	if (event == FHET_START && is_watched(call->fn_oid))
		refuse_call(call->fn_oid);
	if (prev_fmgr_hook != NULL)
		prev_fmgr_hook(event, call, private);
}

/*
 * A setting that has the value already is left alone, which is quicker, and
 * does not make it look to a plan rule like the session's own choice.
 */
static void
set_for_step(const char *name, const char *value, GucContext context)
{
	const char *current = GetConfigOption(name, true, false);

	/* An imported exemplar may come from a version with other settings. */
	if (current == NULL && strchr(name, '.') == NULL)
		return;
	if (current == NULL || strcmp(current, value) != 0)
		set_config_option(name, value, context, PGC_S_SESSION, GUC_ACTION_SAVE,
						  true, ERROR, false);
}

static void
run_step(void *arg)
{
	const Step *step = arg;

	/*
	 * Other modules can be told to log with INFO, which no setting keeps from
	 * whoever called the worker.  qb_sandbox_attempt() puts this back.
	 */
	if (MyBgworkerEntry != NULL)
		whereToSendOutput = DestNone;

	/* As settings, these reach parallel workers too. */
	set_for_step("client_min_messages", "error", PGC_SUSET);
	set_for_step("log_min_messages", "fatal", PGC_SUSET);
	set_for_step("track_counts", "off", PGC_SUSET);

	foreach_ptr(QbSetting, setting, step->exemplar->settings)
		set_for_step(setting->name, setting->value, PGC_USERSET);
	set_for_step("restrict_nonsystem_relation_kind", "foreign-table",
				 PGC_USERSET);

	step->run(step->arg);
}

/* Done on first use, so that processes that never replay pay nothing. */
static void
install_hooks(void)
{
	static bool installed;

	if (installed)
		return;
	installed = true;
	prev_object_access_hook = object_access_hook;
	object_access_hook = check_object_access;
	prev_needs_fmgr_hook = needs_fmgr_hook;
	needs_fmgr_hook = needs_call_check;
	prev_fmgr_hook = fmgr_hook;
	fmgr_hook = check_call;
}

bool
qb_sandbox_attempt(QbAttempt *attempt, void (*step)(void *arg), void *arg)
{
	const char *outer_text = debug_query_string;
	CommandDest outer_destination = whereToSendOutput;
	bool was_in_sandbox = in_sandbox;
	bool was_suspended = qb_capture_suspended;
	bool succeeded;

	install_hooks();
	attempt->read_only = true;
	in_sandbox = qb_capture_suspended = true;

	/* Other modules' hooks take it that a statement is being run. */
	if (outer_text == NULL)
		debug_query_string = QB_REPLAY_TEXT;

	PG_TRY();
	{
		succeeded = qb_attempt_run(attempt, step, arg);
	}
	PG_FINALLY();
	{
		debug_query_string = outer_text;
		whereToSendOutput = outer_destination;
		in_sandbox = was_in_sandbox;
		qb_capture_suspended = was_suspended;
	}
	PG_END_TRY();
	return succeeded;
}

bool
qb_sandbox_run(const QbReplay *replay, QbAttempt *attempt,
			   void (*step)(void *arg), void *arg)
{
	Step sandboxed = {.exemplar = replay->exemplar, .run = step, .arg = arg};

	attempt->role = replay->statement->key.role;
	return qb_sandbox_attempt(attempt, run_step, &sandboxed);
}

static void
read_index(void *arg)
{
	const IndexReading *reading = arg;

	reading->clauses->expressions =
		RelationGetIndexExpressions(reading->index);
	reading->clauses->predicate = RelationGetIndexPredicate(reading->index);
}

bool
qb_sandbox_read_index(Relation index, QbIndexClauses *clauses)
{
	IndexReading reading = {index, clauses};
	QbAttempt attempt = {.role = index->rd_rel->relowner};

	return qb_sandbox_attempt(&attempt, read_index, &reading);
}
