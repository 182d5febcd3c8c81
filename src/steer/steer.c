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
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/paths.h"
#include "optimizer/plancat.h"
#include "optimizer/planner.h"
#include "utils/selfuncs.h"
#include "utils/syscache.h"

#include "base/compat.h"
#include "registry/index_age.h"
#include "registry/key_wrapper.h"
#include "registry/ledger.h"
#include "registry/mark.h"
#include "steer/cursor.h"
#include "steer/length_guard.h"
#include "steer/planning.h"
#include "steer/retrace.h"
#include "steer/steer.h"
#include "steer/table_cache.h"
#include "steer/trigram.h"
#include "workload/shape.h"

/* What the planning of one text is to take in and give back. */
typedef struct Request
{
	const char *source;
	bool is_replay;
	uint64 shape;
	StringInfo remarks; /* for EXPLAIN */
} Request;

static planner_hook_type prev_planner_hook;
static get_relation_info_hook_type prev_get_relation_info_hook;
static set_rel_pathlist_hook_type prev_set_rel_pathlist_hook;
static get_index_stats_hook_type prev_get_index_stats_hook;
static ExplainOneQuery_hook_type prev_explain_one_query_hook;

static const QbLayout *current_layout;
static QbPlanning *current_planning;
static const Request *next_request;

/* Returns 0, which is no statement's shape, if there is no text to go by. */
static uint64
shape_being_planned(QbPlanning *planning)
{
	if (planning->shape == 0 && planning->source != NULL)
		planning->shape = qb_shape_of(planning->source, planning->location,
									  planning->length);
	return planning->shape;
}

static bool
is_hidden(const QbMark *mark, QbPlanning *planning)
{
	if (planning != NULL && !QB_REACHES_OURS(planning))
		return true;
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

/* Something of ours is on offer: this index, unless it is NULL. */
static void
show_object(IndexOptInfo *index, QbPlanning *planning)
{
	if (index != NULL)
		qb_trigram_restrict(index);
	if (planning == NULL)
		return;
	planning->is_steered = true;
	if (index != NULL && planning->reach == QB_REACH_PLAIN_SCANS)
	{
		index->amhasgetbitmap = false;
		index->canreturn = palloc0(index->ncolumns * sizeof(bool));
	}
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
steer_objects(PlannerInfo *root, Oid relid, RelOptInfo *rel,
			  QbPlanning *planning)
{
	List *marks = qb_table_cache_marks(relid);
	List *offered = NIL;

	foreach_ptr(QbMark, mark, marks)
	{
		if (is_hidden(mark, planning))
			hide_object(rel, &mark->object);
		else
			offered = lappend(
				offered, memcpy(palloc(sizeof(QbMark)), mark, sizeof(QbMark)));
	}

	/* This reads the catalog, which may free the cache's own marks. */
	foreach_ptr(QbMark, mark, offered)
	{
		if (qb_index_age_forbids(root, mark))
			hide_object(rel, &mark->object);
		else
			show_object(find_index(rel, &mark->object), planning);
	}
}

/*
 * CLUSTER and CREATE INDEX call this too, outside planner_hook, with a query
 * that has nothing in it but the table.
 */
static void
steer_relation(PlannerInfo *root, Oid relid, bool inhparent, RelOptInfo *rel)
{
	QbPlanning *planning = root->parse->jointree ? current_planning : NULL;

	if (prev_get_relation_info_hook != NULL)
		prev_get_relation_info_hook(root, relid, inhparent, rel);
	qb_key_wrapper_unwrap(rel);

	if (rel->indexlist != NIL || rel->statlist != NIL)
		steer_objects(root, relid, rel, planning);

	if (planning != NULL && planning->is_cursor && rel->indexlist != NIL &&
		qb_table_cache_is_ordered(relid))
	{
		planning->is_reordered = true;
		if (planning->reach == QB_REACH_FORMER_ORDER)
			qb_cursor_suppose_former_order(rel);
	}

	if (planning == NULL || !QB_REACHES_OURS(planning) ||
		current_layout == NULL || current_layout->on_relation == NULL)
		return;
	current_layout->on_relation(root, relid, rel, current_layout->arg);
	foreach_node(IndexOptInfo, index, rel->indexlist)
		if (index->hypothetical)
			show_object(index, planning);
}

static void
steer_paths(PlannerInfo *root, RelOptInfo *rel, Index rti, RangeTblEntry *rte)
{
	QbPlanning *planning = current_planning;

	/* Ours come first, so that a module that removes paths sees them too. */
	if (rel->indexlist != NIL && planning != NULL &&
		QB_REACHES_OURS(planning) && qb_length_guard_add_paths(root, rel, rte))
		planning->is_steered = true;

	if (prev_set_rel_pathlist_hook != NULL)
		prev_set_rel_pathlist_hook(root, rel, rti, rte);

	if (current_layout != NULL && current_layout->on_paths != NULL &&
		(planning == NULL || planning->runs == 1))
		current_layout->on_paths(root, rel, rte, current_layout->arg);
}

/*
 * The planner ignores a partial index's statistics on its expressions.  But
 * one that leaves out only over-long values describes the table well.
 *
 * *variable is for output alone: BRIN's cost estimator passes it unset.
 */
static bool
steer_index_statistics(PlannerInfo *root, Oid indexid, AttrNumber column,
					   VariableStatData *variable)
{
	if (prev_get_index_stats_hook != NULL &&
		prev_get_index_stats_hook(root, indexid, column, variable))
		return true;
	if (current_planning == NULL || !QB_REACHES_OURS(current_planning) ||
		!qb_length_guard_is_whole_predicate(indexid))
		return false;

	current_planning->is_steered = true;
	variable->statsTuple =
		SearchSysCache3(STATRELATTINH, ObjectIdGetDatum(indexid),
						Int16GetDatum(column), BoolGetDatum(false));
	variable->freefunc = ReleaseSysCache;

	/* Leakproof operators, such as text's comparisons, may still look. */
	variable->acl_ok = !HeapTupleIsValid(variable->statsTuple);
	return true;
}

static bool
find_rule_on_table(Oid relid, QbPlanning *planning)
{
	List *rules = qb_table_cache_rules(relid);

	foreach_ptr(QbPlanRule, rule, rules)
	{
		if (rule->shape != shape_being_planned(planning))
			continue;
		planning->rule_id = rule->id;
		planning->rule = pstrdup(rule->settings);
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
find_rule(Node *node, QbPlanning *planning)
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

static void
write_remarks(const QbPlanning *planning, StringInfo remarks)
{
	if (planning->reach != QB_REACH_ALL)
		appendStringInfoString(remarks,
							   "held back, to keep what the cursor can do");
	foreach_int(id, planning->shields)
		appendStringInfo(remarks, "%sshielded from optimization %d",
						 remarks->len > 0 ? "; " : "", id);
	if (planning->settings.accepted != NULL)
		appendStringInfo(remarks, "%splanned with %s by optimization %d",
						 remarks->len > 0 ? "; " : "",
						 planning->settings.accepted, planning->rule_id);
}

/* A module whose hook comes before ours may plan queries of its own first. */
static const Request *
take_request(const char *source)
{
	const Request *request = next_request;

	if (request == NULL || request->source != source)
		return NULL;
	next_request = NULL;
	return request;
}

static PlannedStmt *
steer_planner(Query *query, const char *source, int cursor_options,
			  ParamListInfo params)
{
	const Request *request = take_request(source);
	QbPlanning *outer = current_planning;
	QbPlanning planning = {.outer = outer,
						   .planner = prev_planner_hook ? prev_planner_hook
														: standard_planner,
						   .source = source,
						   .location = query->stmt_location,
						   .length = query->stmt_len,
						   .options = cursor_options,
						   .params = params,
						   .may_be_cached = params == NULL && request == NULL,
						   .shape = request != NULL ? request->shape : 0};
	PlannedStmt *plan;

	if (current_layout != NULL && current_layout->plan_settings != NULL &&
		outer == NULL)
		planning.rule = current_layout->plan_settings;
	else
		find_rule((Node *) query, &planning);

	/* Before version 15, postgres_fdw moves back to the start to scan again.
	 */
	planning.only_rewinds =
		(cursor_options & CURSOR_OPT_FAST_PLAN) != 0 && source != NULL &&
		qb_cursor_is_from_fdw(request && request->is_replay ? NULL : source);

	current_planning = &planning;
	PG_TRY();
	{
		plan = qb_planning_run(&planning, query);
	}
	PG_FINALLY();
	{
		current_planning = outer;
	}
	PG_END_TRY();

	if (request != NULL && request->remarks != NULL)
		write_remarks(&planning, request->remarks);
	return plan;
}

static void
steer_explain(Query *query, int cursor_options, IntoClause *into,
			  ExplainState *es, const char *source, ParamListInfo params,
			  QueryEnvironment *environment)
{
	Request request = {.source = source, .remarks = makeStringInfo()};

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
	Request request = {.source = source, .is_replay = true, .shape = shape};
	const QbLayout *previous = qb_steer_use(layout);
	PlannedStmt *plan;

	/* What is not planned as a cursor here will not be opened as one. */
	int options = cursor_options & CURSOR_OPT_FAST_PLAN
					  ? cursor_options
					  : cursor_options | CURSOR_OPT_NO_SCROLL;

	next_request = &request;
	PG_TRY();
	{
		plan = planner(query, source, options, params);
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
	qb_retrace_init();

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
