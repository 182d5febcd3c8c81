/*
 * compat_steer.h
 *	  Version 18 planner and EXPLAIN interfaces, for versions 15 to 17.
 */
#ifndef QB_BASE_COMPAT_STEER_H
#define QB_BASE_COMPAT_STEER_H

#include "commands/explain.h"
#include "executor/instrument.h"
#include "tcop/tcopprot.h"
#include "utils/guc_tables.h"

#include "base/compat.h"

/* 18 split up explain.h. */
#if PG_VERSION_NUM >= 180000
#include "commands/explain_format.h"
#include "commands/explain_state.h"
#endif

/* 18 counts disabled nodes instead of adding to their cost. */
#if PG_VERSION_NUM < 180000
#define QB_PATH_ENABLE(path) ((void) 0)
#else
#define QB_PATH_ENABLE(path) ((path)->disabled_nodes = 0)
#endif

/* 16 exported find_option().  This one takes lower-case names only. */
#if PG_VERSION_NUM < 160000
static inline struct config_generic *
find_option(const char *name, bool create_placeholders, bool skip_errors,
			int elevel)
{
	struct config_generic **options = get_guc_variables();
	int count = GetNumConfigOptions();

	Assert(!create_placeholders && skip_errors);
	for (int i = 0; i < count; i++)
		if (strcmp(options[i]->name, name) == 0)
			return options[i];
	return NULL;
}
#endif

/* 17 gave ExplainOneQuery_hook a standard function to fall back on. */
#if PG_VERSION_NUM < 170000
static inline void
standard_ExplainOneQuery(Query *query, int cursor_options, IntoClause *into,
						 ExplainState *es, const char *source,
						 ParamListInfo params, QueryEnvironment *environment)
{
	Instrumentation *planning = InstrAlloc(1, INSTRUMENT_ALL, false);
	PlannedStmt *plan;

	InstrStartNode(planning);
	plan = pg_plan_query(query, source, cursor_options, params);
	InstrStopNode(planning, 0);
	ExplainOnePlan(plan, into, es, source, params, environment,
				   &planning->counter,
				   es->buffers ? &planning->bufusage : NULL);
}
#endif

#endif /* QB_BASE_COMPAT_STEER_H */
