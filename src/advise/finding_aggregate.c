/*
 * finding_aggregate.c
 *	  Aggregates that could be done in two stages.
 *
 * The first stage is a summary of one table.  A rollup keeps it in a
 * materialized view; an early aggregate computes it before a join.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "commands/defrem.h"
#include "common/hashfn.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "advise/finding_rewrite.h"
#include "base/settings.h"
#include "base/table.h"

/* A summary must have at least this many times fewer rows than its source. */
#define MIN_REDUCTION 3

#define MAX_FAMILY 20

/* A heap tuple's header and line pointer. */
#define ROW_OVERHEAD 28

#define EARLY_NAME "summary"

typedef struct Summary
{
	const QbStatement *statement;
	Query *query; /* the second stage, before it is made to read the first */
	int varno;	  /* of the table in it */
	List *keys;
	List *measures;	  /* Aggref */
	bool rounds_time; /* bounds on a time are applied to its day or hour */
} Summary;

static bool
is_named(const Aggref *aggregate, const char *name)
{
	return strcmp(get_func_name(aggregate->aggfnoid), name) == 0;
}

/* Another aggregate of the same argument and rows. */
static Node *
sibling(const Aggref *aggregate, const char *name)
{
	Aggref *other = (Aggref *) qb_rewrite_function(
		name, list_make1(linitial_node(TargetEntry, aggregate->args)->expr));

	other->aggfilter = aggregate->aggfilter;
	return (Node *) other;
}

/* What a summary must hold for this aggregate, or NIL if none will do. */
static List *
measures_for(Aggref *aggregate)
{
	if (aggregate->aggfnoid >= FirstNormalObjectId ||
		aggregate->aggdistinct != NIL || aggregate->aggorder != NIL)
		return NIL;
	if (is_named(aggregate, "avg"))
		return list_make2(sibling(aggregate, "sum"),
						  sibling(aggregate, "count"));
	if (is_named(aggregate, "sum") || is_named(aggregate, "count") ||
		is_named(aggregate, "min") || is_named(aggregate, "max") ||
		is_named(aggregate, "bool_and") || is_named(aggregate, "bool_or"))
		return list_make1(aggregate);
	return NIL;
}

static List *
aggregates_in(const Query *query)
{
	List *aggregates = NIL;

	foreach_ptr(Node, node,
				pull_var_clause(
					(Node *) list_make2(query->targetList, query->havingQual),
					PVC_INCLUDE_AGGREGATES | PVC_RECURSE_WINDOWFUNCS))
		if (IsA(node, Aggref))
			aggregates = lappend(aggregates, node);
	return aggregates;
}

static bool
reads_only(Node *expression, int varno)
{
	foreach_node(Var, var, pull_var_clause(expression, PVC_RECURSE_AGGREGATES))
		if (var->varno != varno)
			return false;
	return true;
}

static bool
add_measures(Summary *summary)
{
	foreach_node(Aggref, aggregate, aggregates_in(summary->query))
	{
		List *measures = measures_for(aggregate);

		if (measures == NIL || !reads_only((Node *) aggregate, summary->varno))
			return false;
		summary->measures = list_concat_unique(summary->measures, measures);
	}
	return summary->measures != NIL;
}

/* Make a key of each column that is read outside the aggregates and keys. */
static bool
add_keys(Node *node, void *arg)
{
	Summary *summary = arg;

	if (node == NULL || IsA(node, Aggref) || list_member(summary->keys, node))
		return false;
	if (IsA(node, Var) && ((Var *) node)->varno == summary->varno)
		summary->keys = lappend(summary->keys, node);
	return expression_tree_walker(node, add_keys, arg);
}

static void
complete_keys(Summary *summary)
{
	const Query *query = summary->query;

	add_keys((Node *) list_make3(query->targetList, query->havingQual,
								 query->jointree->quals),
			 summary);
}

static List *
outputs_of(const Summary *summary)
{
	return list_concat_copy(summary->keys, summary->measures);
}

static Query *
first_stage(const Summary *summary, List *conditions)
{
	Query *select = qb_rewrite_select(summary->query, outputs_of(summary));
	RangeTblRef *table = makeNode(RangeTblRef);

	table->rtindex = summary->varno;
	select->jointree->fromlist = list_make1(table);
	qb_rewrite_set_conditions(select, conditions);
	select->hasAggs = true;
	for (int i = 0; i < list_length(summary->keys); i++)
	{
		SortGroupClause *group = makeNode(SortGroupClause);

		group->tleSortGroupRef = i + 1;
		list_nth_node(TargetEntry, select->targetList, i)->ressortgroupref =
			i + 1;
		select->groupClause = lappend(select->groupClause, group);
	}
	return select;
}

static Node *
total_of(const Summary *summary, Aggref *measure)
{
	return qb_rewrite_function(
		is_named(measure, "count") ? "sum" : get_func_name(measure->aggfnoid),
		list_make1(qb_rewrite_column(summary->varno, outputs_of(summary),
									 (Node *) measure)));
}

static Node *
combine(const Summary *summary, Aggref *aggregate)
{
	List *measures = measures_for(aggregate);
	Node *total = total_of(summary, linitial(measures));

	/* Where the count is zero the sum is null, so nothing is divided. */
	if (is_named(aggregate, "avg"))
		total = qb_rewrite_operator("/", total,
									total_of(summary, lsecond(measures)));
	else if (is_named(aggregate, "count"))
	{
		CoalesceExpr *or_zero = makeNode(CoalesceExpr);

		or_zero->coalescetype = NUMERICOID;
		or_zero->args = list_make2(total, qb_rewrite_literal(NUMERICOID, "0"));
		total = (Node *) or_zero;
	}
	return coerce_to_target_type(NULL, total, exprType(total),
								 aggregate->aggtype, -1, COERCION_EXPLICIT,
								 COERCE_EXPLICIT_CAST, -1);
}

static Node *
read_summary(Node *node, void *arg)
{
	const Summary *summary = arg;

	if (node == NULL)
		return NULL;
	if (IsA(node, Aggref))
		return combine(summary, (Aggref *) node);
	if (list_member(summary->keys, node))
		return qb_rewrite_column(summary->varno, summary->keys, node);
	return expression_tree_mutator(node, read_summary, arg);
}

static char *
second_stage(Summary *summary, const char *name, const Query *first)
{
	Query *query = copyObject(summary->query);

	query->targetList =
		(List *) read_summary((Node *) query->targetList, summary);
	query->havingQual = read_summary(query->havingQual, summary);
	query->jointree->quals = read_summary(query->jointree->quals, summary);
	lfirst(list_nth_cell(query->rtable, summary->varno - 1)) =
		qb_rewrite_reference(name, first);
	return qb_rewrite_deparse(query);
}

static char *
both_stages(const char *name, const char *first, const char *second)
{
	return psprintf("WITH %s AS (\n%s)\n%s", quote_identifier(name), first,
					second);
}

/* The lowest aggregate that makes few rows of many, or NULL. */
static const QbPlanStep *
reducing_step(const QbTrace *trace)
{
	foreach_ptr(QbPlanStep, step, trace->steps)
	{
		const QbPlanStep *input = qb_trace_largest_input(step);

		if (step->tag == T_Agg && input->rows >= qb_min_rows)
			return step;
	}
	return NULL;
}

/* The key that can stand in for a time column in a bound. */
static Node *
time_key(Summary *summary, Node *column)
{
	Node *day;

	foreach_ptr(Node, key, summary->keys)
	{
		char *unit;

		if (equal(qb_rewrite_truncated_column(key, &unit), column) &&
			(pg_strcasecmp(unit, "day") == 0 ||
			 pg_strcasecmp(unit, "hour") == 0 ||
			 pg_strcasecmp(unit, "minute") == 0))
			return key;
	}
	day = qb_rewrite_function(
		"date_trunc", list_make2(qb_rewrite_literal(TEXTOID, "day"), column));
	summary->keys = lappend(summary->keys, day);
	return day;
}

static Node *
round_time_bound(Summary *summary, Node *condition)
{
	QbTest test;

	if (!qb_rewrite_as_test(condition, &test) || !IsA(test.left, Var) ||
		list_member(summary->keys, test.left) ||
		(exprType(test.left) != TIMESTAMPOID &&
		 exprType(test.left) != TIMESTAMPTZOID) ||
		(strcmp(test.symbol, ">=") != 0 && strcmp(test.symbol, "<") != 0))
		return condition;
	summary->rounds_time = true;
	return qb_rewrite_operator(test.symbol, time_key(summary, test.left),
							   test.right);
}

/* The smallest rollup that serves the statement, or NULL if none does. */
static Summary *
rollup_for(const QbReplay *replay)
{
	Summary *summary = palloc0(sizeof(Summary));
	Query *query = qb_rewrite_begin(replay);
	List *conditions = NIL;

	if (!qb_rewrite_is_plain(query) || query->hasSubLinks ||
		list_length(query->rtable) != 1 ||
		rt_fetch(1, query->rtable)->relkind == RELKIND_MATVIEW ||
		contain_volatile_functions((Node *) query))
		return NULL;
	*summary = (Summary){replay->statement, query, 1};
	if (!add_measures(summary))
		return NULL;

	summary->keys = list_concat_unique(
		NIL, get_sortgrouplist_exprs(query->groupClause, query->targetList));
	foreach_ptr(Node, condition, qb_rewrite_conditions(query))
		conditions = lappend(conditions, round_time_bound(summary, condition));
	qb_rewrite_set_conditions(query, conditions);
	complete_keys(summary);
	return summary;
}

/* The rollups of the same role's statements on the table, with own's. */
static List *
related_rollups(Summary *own, List *others)
{
	const RangeTblEntry *table = linitial(own->query->rtable);
	List *related = NIL;
	int tried = 0;

	foreach_ptr(QbStatement, other, others)
	{
		const RangeTblEntry *source;
		Summary *summary;

		if (other == own->statement)
			related = lappend(related, own);
		if (other == own->statement || other->exemplars == NIL ||
			other->key.role != own->statement->key.role ||
			!qb_finding_is_hot(other) ||
			!qb_statement_touches(other, qb_table_root(table->relid)) ||
			++tried > MAX_FAMILY)
			continue;
		summary =
			rollup_for(qb_replay_prepare(other, linitial(other->exemplars)));
		source = summary ? linitial(summary->query->rtable) : NULL;
		if (source && source->relid == table->relid &&
			source->inh == table->inh)
			related = lappend(related, summary);
	}
	return related;
}

static bool
serves(const Summary *wide, const Summary *narrow)
{
	return list_difference(narrow->keys, wide->keys) == NIL;
}

static int
by_most_keys(const ListCell *a, const ListCell *b)
{
	const Summary *left = lfirst(a);
	const Summary *right = lfirst(b);

	if (list_length(left->keys) != list_length(right->keys))
		return list_length(right->keys) - list_length(left->keys);
	return left->statement->key.shape < right->statement->key.shape ? -1 : 1;
}

/* Suggest head's view, for all that it serves, unless it is too large. */
static QbFinding *
try_rollup(const QbTrace *trace, const Summary *own, const Summary *head,
		   List *related)
{
	Oid relid = rt_fetch(1, own->query->rtable)->relid;
	QbFinding *finding = qb_finding_on_trace(trace, qb_table_root(relid));
	Summary view = {.query = head->query, .varno = 1, .keys = head->keys};
	const QbReplay *filling;
	const QbTrace *built;
	Query *first;
	char *definition;
	char *name;
	char *rewritten;
	int family = 0;
	double source_rows;
	double rows;

	foreach_ptr(Summary, member, related)
		if (serves(head, member))
		{
			view.measures =
				list_concat_unique(view.measures, member->measures);
			finding->keep_private |= member->statement->keep_private;
			family++;
		}
	first = first_stage(&view, NIL);
	definition = qb_rewrite_deparse(first);
	filling = qb_trace_variant(trace, definition, NULL, NULL);
	if (!qb_trace_may_finish(filling) ||
		(built = qb_trace_run(filling)) == NULL)
		return NULL;
	rows = built->top->rows;
	source_rows = 0;
	foreach_ptr(QbPlanStep, step, built->steps)
		source_rows += OidIsValid(step->leaf) ? step->rows : 0;
	if (rows * MIN_REDUCTION > source_rows)
		return NULL;

	name = makeObjectName(
		get_rel_name(relid), "rollup",
		psprintf("%04x", string_hash(definition, strlen(definition) + 1) &
							 PG_UINT16_MAX));
	view.query = own->query;
	rewritten = second_stage(&view, name, first);
	finding->ms_at_stake *= 1 - rows / source_rows;
	finding->evidence = psprintf(
		"Each call aggregates %.0f rows. A rollup of the table's %.0f rows has %.0f, takes about %s, and serves %d statement%s.",
		qb_trace_largest_input(reducing_step(trace))->rows, source_rows, rows,
		qb_finding_size(rows * (built->top->width + ROW_OVERHEAD)), family,
		family == 1 ? "" : "s");
	finding->advice = psprintf(
		"Read a materialized view. It is as old as its last REFRESH MATERIALIZED VIEW,\n"
		"which must run in the application's time zone.%s",
		own->rounds_time
			? "\nBounds on time must fall on the view's whole days, hours or minutes."
			: "");
	finding->sql =
		psprintf("CREATE MATERIALIZED VIEW IF NOT EXISTS %s AS\n%s;",
				 quote_identifier(name), definition);
	finding->sql_has_constants = true;
	if (qb_rewrite_is_equivalent(trace,
								 both_stages(name, definition, rewritten)))
		finding->sql = psprintf("%s\n%s;", finding->sql, rewritten);
	else
		finding->advice = psprintf(
			"%s\nNo rewritten query is given, as none was shown to return the same rows.",
			finding->advice);
	return finding;
}

QbFinding *
qb_find_rollup(const QbTrace *trace, List *others)
{
	Summary *own;
	List *related;

	if (reducing_step(trace) == NULL ||
		(own = rollup_for(trace->replay)) == NULL)
		return NULL;

	/* The widest view serves the most statements, if it is small enough. */
	related = related_rollups(own, others);
	list_sort(related, by_most_keys);
	foreach_ptr(Summary, head, related)
	{
		QbFinding *finding =
			serves(head, own) ? try_rollup(trace, own, head, related) : NULL;

		if (finding != NULL || head == own)
			return finding;
	}
	return NULL;
}

/* The statement with one table summarized before the join, or NULL. */
static char *
early_form(const Query *query, int varno)
{
	Summary summary = {.query = copyObjectImpl(query), .varno = varno};
	List *own = NIL;
	List *others = NIL;
	Query *first;

	if (!add_measures(&summary))
		return NULL;
	foreach_ptr(Node, condition, qb_rewrite_conditions(summary.query))
	{
		if (reads_only(condition, varno))
			own = lappend(own, condition);
		else
			others = lappend(others, condition);
	}
	qb_rewrite_set_conditions(summary.query, others);
	complete_keys(&summary);
	if (summary.keys == NIL)
		return NULL;

	first = first_stage(&summary, own);
	return both_stages(EARLY_NAME, qb_rewrite_deparse(first),
					   second_stage(&summary, EARLY_NAME, first));
}

/* Most aggregates of a join are fine, so this one needs its proof. */
QbFinding *
qb_find_early_aggregate(const QbTrace *trace, List *others)
{
	const QbPlanStep *step = reducing_step(trace);
	Query *query = step != NULL ? qb_rewrite_begin(trace->replay) : NULL;
	QbFinding *finding;
	double joined;

	if (!qb_rewrite_is_plain(query) || list_length(query->rtable) < 2 ||
		contain_volatile_functions((Node *) query) ||
		!qb_rewrite_flatten_joins(query))
		return NULL;
	joined = qb_trace_largest_input(step)->rows;
	if (step->rows * MIN_REDUCTION > joined)
		return NULL;

	finding = qb_finding_on_trace(trace, step->relid);
	finding->evidence =
		psprintf("It joins %.0f rows, and only then groups them into %.0f.",
				 joined, trace->top->rows);
	finding->advice = psprintf("Aggregate %s by its join key before the join.",
							   qb_table_name(step->relid));
	foreach_node(RangeTblRef, table, query->jointree->fromlist)
	{
		char *sql;

		if (rt_fetch(table->rtindex, query->rtable)->relid == step->relid &&
			(sql = early_form(query, table->rtindex)) != NULL &&
			qb_rewrite_offer(trace, finding, sql))
			return finding;
	}
	return NULL;
}
