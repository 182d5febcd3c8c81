/*
 * steer.c
 *	  The planner hooks that hide objects and apply shields and plan rules.
 *
 * They work whatever the mode, and on standbys: an index on trial must not be
 * used just because tuning was switched off.  A statement's shape is computed
 * only once one of its tables turns out to have a shield or a plan rule.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/paths.h"
#include "optimizer/plancat.h"
#include "optimizer/planner.h"
#include "utils/selfuncs.h"
#include "utils/syscache.h"

#include "base/compat.h"
#include "registry/ledger.h"
#include "registry/mark.h"
#include "steer/length_guard.h"
#include "steer/plan_settings.h"
#include "steer/scroll.h"
#include "steer/steer.h"
#include "steer/table_cache.h"
#include "workload/shape.h"

/* One run of the planner.  Runs nest when planning evaluates a function. */
typedef struct Planning
{
	const char *source; /* may be NULL */
	int location;
	int length;
	int cursor_options;
	uint64 shape; /* 0 until it is needed */
	int rule_id;  /* of the rule behind settings, if any */
	QbPlanSettings *settings;
	List *shields;	 /* ids of the optimizations that shields kept out */
	bool is_steered; /* kept for cursors only */
} Planning;

/* What the planner run that comes next is to take in and give back. */
typedef struct Request
{
	uint64 shape;
	StringInfo remarks; /* for EXPLAIN */
} Request;

static planner_hook_type prev_planner_hook;
static get_relation_info_hook_type prev_get_relation_info_hook;
static set_rel_pathlist_hook_type prev_set_rel_pathlist_hook;
static get_index_stats_hook_type prev_get_index_stats_hook;
static ExplainOneQuery_hook_type prev_explain_one_query_hook;

static const QbLayout *current_layout;
static Planning *current_planning;
static const Request *next_request;

/* Returns 0, which is no statement's shape, if there is no text to go by. */
static uint64
shape_being_planned(Planning *planning)
{
	if (planning->shape == 0 && planning->source != NULL)
		planning->shape = qb_shape_of(planning->source, planning->location,
									  planning->length);
	return planning->shape;
}

static bool
is_hidden(const QbMark *mark)
{
	Planning *planning = current_planning;

	if (current_layout != NULL)
	{
		if (list_member_int(current_layout->hidden, mark->id))
			return true;
		if (list_member_int(current_layout->shown, mark->id))
			return false;
	}
	if (mark->state != QB_STATE_ACTIVE)
		return true;
	if (mark->shields.count == 0 || planning == NULL ||
		!qb_shapes_contain(&mark->shields, shape_being_planned(planning)))
		return false;

	planning->shields = list_append_unique_int(planning->shields, mark->id);
	return true;
}

static IndexOptInfo *
find_index(const RelOptInfo *rel, const ObjectAddress *object)
{
	foreach_node(IndexOptInfo, index, rel->indexlist)
		if (object->classId == RelationRelationId &&
			index->indexoid == object->objectId)
			return index;
	return NULL;
}

/*
 * Something of ours bears on a cursor's plan: this index, unless it is NULL.
 */
static void
show_to_cursor(const PlannerInfo *root, IndexOptInfo *index)
{
	current_planning->is_steered = true;
	if (index != NULL && qb_scroll_forbids_bitmaps(
							 root->parse, current_planning->cursor_options))
		index->amhasgetbitmap = false;
}

static void
hide_object(RelOptInfo *rel, const ObjectAddress *object)
{
	ListCell *cell;

	if (object->classId == RelationRelationId)
		rel->indexlist =
			list_delete_ptr(rel->indexlist, find_index(rel, object));
	else
	{
		foreach(cell, rel->statlist)
			if (lfirst_node(StatisticExtInfo, cell)->statOid ==
				object->objectId)
				rel->statlist = foreach_delete_current(rel->statlist, cell);
	}
}

static void
steer_relation(PlannerInfo *root, Oid relid, bool inhparent, RelOptInfo *rel)
{
	bool is_cursor =
		current_planning != NULL &&
		(current_planning->cursor_options & CURSOR_OPT_FAST_PLAN) != 0;

	if (prev_get_relation_info_hook != NULL)
		prev_get_relation_info_hook(root, relid, inhparent, rel);

	if (rel->indexlist != NIL || rel->statlist != NIL)
	{
		List *marks = qb_table_cache_marks(relid);

		foreach_ptr(QbMark, mark, marks)
		{
			if (is_hidden(mark))
				hide_object(rel, &mark->object);
			else if (is_cursor)
				show_to_cursor(root, find_index(rel, &mark->object));
		}
	}

	if (current_layout != NULL && current_layout->on_relation != NULL)
		current_layout->on_relation(root, relid, rel, current_layout->arg);
	if (!is_cursor)
		return;

	/* A plan rule may lead to any index, and advice to a supposed one. */
	if (current_planning->settings != NULL)
		show_to_cursor(root, NULL);
	foreach_node(IndexOptInfo, index, rel->indexlist)
		if (current_planning->settings != NULL ||
			(index->hypothetical && current_layout != NULL))
			show_to_cursor(root, index);
}

static void
steer_paths(PlannerInfo *root, RelOptInfo *rel, Index rti, RangeTblEntry *rte)
{
	/* Ours come first, so that a module that removes paths sees them too. */
	if (rel->indexlist != NIL && current_planning != NULL)
		qb_length_guard_add_paths(root, rel, rte,
								  current_planning->cursor_options);

	if (prev_set_rel_pathlist_hook != NULL)
		prev_set_rel_pathlist_hook(root, rel, rti, rte);

	if (current_layout != NULL && current_layout->on_paths != NULL)
		current_layout->on_paths(root, rel, rte, current_layout->arg);
}

/*
 * The planner ignores a partial index's statistics on its expressions.  But
 * one that leaves out only over-long values describes the table well.
 */
static bool
steer_index_statistics(PlannerInfo *root, Oid indexid, AttrNumber column,
					   VariableStatData *variable)
{
	if (prev_get_index_stats_hook != NULL &&
		prev_get_index_stats_hook(root, indexid, column, variable))
		return true;
	if (variable->rel == NULL)
		return false;

	foreach_node(IndexOptInfo, index, variable->rel->indexlist)
	{
		if (index->indexoid != indexid ||
			!qb_length_guard_is_whole_predicate(index))
			continue;
		variable->statsTuple =
			SearchSysCache3(STATRELATTINH, ObjectIdGetDatum(indexid),
							Int16GetDatum(column), BoolGetDatum(false));
		variable->freefunc = ReleaseSysCache;

		/* Leakproof operators, such as text's comparisons, may still look. */
		variable->acl_ok = !HeapTupleIsValid(variable->statsTuple);
		return true;
	}
	return false;
}

static bool
find_rule_on_table(Oid relid, Planning *planning)
{
	List *rules = qb_table_cache_rules(relid);

	foreach_ptr(QbPlanRule, rule, rules)
	{
		if (rule->shape != shape_being_planned(planning))
			continue;
		planning->rule_id = rule->id;
		planning->settings = qb_plan_settings_parse(rule->settings);
		return true;
	}
	return false;
}

/*
 * Look for the statement's plan rule on every table that it names.  Waiting
 * for the planner to open them would be too late for the subqueries that it
 * plans first.
 */
static bool
find_rule(Node *node, Planning *planning)
{
	Query *query;

	if (node == NULL)
		return false;
	if (!IsA(node, Query))
		return expression_tree_walker(node, find_rule, planning);

	query = (Query *) node;
	foreach_node(RangeTblEntry, rte, query->rtable)
	{
		if (rte->rtekind == RTE_RELATION
				? find_rule_on_table(rte->relid, planning)
				: find_rule((Node *) rte->subquery, planning))
			return true;
	}
	return (query->hasSubLinks || query->cteList != NIL) &&
		   query_tree_walker(query, find_rule, planning,
							 QTW_IGNORE_RT_SUBQUERIES);
}

static bool
has_parameters(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Param))
		return ((Param *) node)->paramkind == PARAM_EXTERN;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, has_parameters, context, 0);
	return expression_tree_walker(node, has_parameters, context);
}

static void
write_remarks(const Planning *planning, StringInfo remarks)
{
	foreach_int(id, planning->shields)
		appendStringInfo(remarks, "%sshielded from optimization %d",
						 remarks->len > 0 ? "; " : "", id);
	if (planning->settings != NULL)
		appendStringInfo(remarks, "%splanned with %s by optimization %d",
						 remarks->len > 0 ? "; " : "",
						 planning->settings->accepted, planning->rule_id);
}

static inline void
toggle_settings(const Planning *planning)
{
	if (planning != NULL && planning->settings != NULL)
		qb_plan_settings_toggle(planning->settings);
}

/*
 * A cursor that one of our objects has deprived of its sort stores its rows.
 */
static PlannedStmt *
make_plan(const Planning *planning, Query *query, ParamListInfo params)
{
	planner_hook_type plan_query =
		prev_planner_hook != NULL ? prev_planner_hook : standard_planner;
	int options = planning->cursor_options;
	Query *spare =
		qb_scroll_relies_on_sort(query, options) ? copyObject(query) : NULL;
	PlannedStmt *plan = plan_query(query, planning->source, options, params);

	/* On a bare scan, WHERE CURRENT OF may be what it is used for. */
	if (spare == NULL || !planning->is_steered ||
		IsA(plan->planTree, BitmapHeapScan) ||
		ExecSupportsBackwardScan(plan->planTree))
		return plan;
	return plan_query(spare, planning->source, options | CURSOR_OPT_SCROLL,
					  params);
}

static PlannedStmt *
steer_planner(Query *query, const char *source, int cursor_options,
			  ParamListInfo params)
{
	const Request *request = next_request;
	Planning *outer = current_planning;
	Planning planning = {.source = source,
						 .location = query->stmt_location,
						 .length = query->stmt_len,
						 .cursor_options = cursor_options,
						 .shape = request != NULL ? request->shape : 0};
	bool is_unwanted;
	PlannedStmt *plan;

	next_request = NULL;
	if (current_layout != NULL && current_layout->plan_settings != NULL &&
		outer == NULL)
		planning.settings =
			qb_plan_settings_parse(current_layout->plan_settings);
	else
		find_rule((Node *) query, &planning);

	is_unwanted = planning.settings != NULL &&
				  planning.settings->custom_plans && params == NULL &&
				  request == NULL && has_parameters((Node *) query, NULL);

	toggle_settings(outer);
	toggle_settings(&planning);
	current_planning = &planning;
	PG_TRY();
	{
		plan = make_plan(&planning, query, params);
	}
	PG_FINALLY();
	{
		current_planning = outer;
		toggle_settings(&planning);
		toggle_settings(outer);
	}
	PG_END_TRY();

	/* The plan cache keeps to custom plans if the generic one costs more. */
	if (is_unwanted)
		plan->planTree->total_cost += disable_cost * disable_cost;

	if (request != NULL && request->remarks != NULL)
		write_remarks(&planning, request->remarks);
	return plan;
}

static void
steer_explain(Query *query, int cursor_options, IntoClause *into,
			  ExplainState *es, const char *source, ParamListInfo params,
			  QueryEnvironment *environment)
{
	Request request = {.remarks = makeStringInfo()};

	next_request = &request;
	PG_TRY();
	{
		(prev_explain_one_query_hook != NULL ? prev_explain_one_query_hook
											 : standard_ExplainOneQuery)(
			query, cursor_options, into, es, source, params, environment);
	}
	PG_FINALLY();
	{
		next_request = NULL;
	}
	PG_END_TRY();

	if (request.remarks->len == 0)
		return;

	/* A structured plan is closed by now, and programs rely on its form. */
	if (es->format == EXPLAIN_FORMAT_TEXT)
		ExplainPropertyText("Query Booster", request.remarks->data, es);
	else
		ereport(NOTICE, errmsg("query_booster: %s", request.remarks->data));
}

const QbLayout *
qb_steer_use(const QbLayout *layout)
{
	const QbLayout *previous = current_layout;

	current_layout = layout;
	return previous;
}

PlannedStmt *
qb_steer_plan(const QbLayout *layout, uint64 shape, Query *query,
			  const char *source, int cursor_options, ParamListInfo params)
{
	Request request = {.shape = shape};
	const QbLayout *previous = qb_steer_use(layout);
	PlannedStmt *plan;

	next_request = &request;
	PG_TRY();
	{
		plan = planner(query, source, cursor_options, params);
	}
	PG_FINALLY();
	{
		next_request = NULL;
		qb_steer_use(previous);
	}
	PG_END_TRY();
	return plan;
}

void
qb_steer_init(void)
{
	qb_table_cache_init();

	prev_planner_hook = planner_hook;
	planner_hook = steer_planner;
	prev_get_relation_info_hook = get_relation_info_hook;
	get_relation_info_hook = steer_relation;
	prev_set_rel_pathlist_hook = set_rel_pathlist_hook;
	set_rel_pathlist_hook = steer_paths;
	prev_get_index_stats_hook = get_index_stats_hook;
	get_index_stats_hook = steer_index_statistics;
	prev_explain_one_query_hook = ExplainOneQuery_hook;
	ExplainOneQuery_hook = steer_explain;
}
