/*
 * finding_rewrite.c
 *	  Building another form of a statement, and proving it by replay.
 */
#include "postgres.h"

#include <float.h>

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_collate.h"
#include "parser/parse_func.h"
#include "parser/parse_oper.h"
#include "parser/parser.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"

#include "advise/finding_rewrite.h"
#include "base/compat.h"
#include "base/settings.h"
#include "replay/answer.h"
#include "workload/token.h"

#define TIMING_ROUNDS 2

/* The replay's tree no longer shows writes, row locks or a destination. */
static bool
only_returns_rows(const QbExemplar *exemplar)
{
	static const char *const words[] = {"insert", "update", "delete", "merge",
										"share",  "into",	"create", "copy"};
	QbTokenizer tokens;

	for (qb_token_begin(&tokens, exemplar->text, 0, 0);
		 tokens.token.kind != QB_TOKEN_END; qb_token_next(&tokens))
		for (int i = 0; i < lengthof(words); i++)
			if (qb_token_is_word(&tokens.token, words[i]))
				return false;
	return true;
}

static Node *
fill_parameters(Node *node, void *arg)
{
	const ParamListInfoData *params = arg;
	const Param *param = (Param *) node;

	if (node == NULL)
		return NULL;
	if (IsA(node, Query))
		return (Node *) query_tree_mutator((Query *) node, fill_parameters,
										   arg, 0);
	if (IsA(node, Param) && param->paramkind == PARAM_EXTERN &&
		params != NULL && param->paramid <= params->numParams)
	{
		const ParamExternData *value = &params->params[param->paramid - 1];

		return (Node *) makeConst(param->paramtype, -1, param->paramcollid,
								  get_typlen(param->paramtype), value->value,
								  value->isnull,
								  get_typbyval(param->paramtype));
	}
	return expression_tree_mutator(node, fill_parameters, arg);
}

Query *
qb_rewrite_begin(const QbReplay *replay)
{
	Query *query;

	if (replay->cannot_run != NULL || !only_returns_rows(replay->exemplar))
		return NULL;
	query = (Query *) fill_parameters((Node *) copyObject(replay->query),
									  replay->params);
	qb_query_inline_groups(query);
	return query;
}

bool
qb_rewrite_is_plain(const Query *query)
{
	if (query == NULL || query->cteList != NIL || query->rtable == NIL ||
		query->setOperations != NULL || query->groupingSets != NIL ||
		query->hasTargetSRFs ||
		checkExprHasSubLink((Node *) query->targetList) ||
		checkExprHasSubLink(query->havingQual))
		return false;
	foreach_node(RangeTblEntry, rte, query->rtable)
		if (rte->rtekind != RTE_JOIN &&
			(rte->rtekind != RTE_RELATION || rte->tablesample != NULL))
			return false;
	return true;
}

static List *
add_conjuncts(List *conditions, Node *clause)
{
	if (!is_andclause(clause))
		return clause != NULL ? lappend(conditions, clause) : conditions;
	foreach_ptr(Node, part, ((BoolExpr *) clause)->args)
		conditions = add_conjuncts(conditions, part);
	return conditions;
}

List *
qb_rewrite_conditions(const Query *query)
{
	return add_conjuncts(NIL, query->jointree->quals);
}

void
qb_rewrite_set_conditions(Query *query, List *conditions)
{
	query->jointree = makeFromExpr(
		query->jointree->fromlist,
		conditions != NIL ? (Node *) make_ands_explicit(conditions) : NULL);
}

static bool
collect_tables(Node *item, List **tables, List **conditions)
{
	const JoinExpr *join = (JoinExpr *) item;

	if (IsA(item, RangeTblRef))
	{
		*tables = lappend(*tables, item);
		return true;
	}
	*conditions = add_conjuncts(*conditions, join->quals);
	return join->jointype == JOIN_INNER &&
		   collect_tables(join->larg, tables, conditions) &&
		   collect_tables(join->rarg, tables, conditions);
}

bool
qb_rewrite_flatten_joins(Query *query)
{
	List *conditions = qb_rewrite_conditions(query);
	List *tables = NIL;
	List *vars;

	if (query->hasSubLinks)
		return false;
	foreach_ptr(Node, item, query->jointree->fromlist)
		if (!collect_tables(item, &tables, &conditions))
			return false;

	vars = pull_var_clause(
		(Node *) list_make3(query->targetList, query->havingQual, conditions),
		PVC_RECURSE_AGGREGATES | PVC_RECURSE_WINDOWFUNCS);
	foreach_node(Var, var, vars)
	{
		if (rt_fetch(var->varno, query->rtable)->rtekind == RTE_JOIN)
			return false;
		var->varnosyn = var->varno;
		var->varattnosyn = var->varattno;
	}

	/* The deparser expects to meet every join in the FROM clause. */
	foreach_node(RangeTblEntry, rte, query->rtable)
		if (rte->rtekind == RTE_JOIN)
			rte->rtekind = RTE_RESULT;
	query->jointree->fromlist = tables;
	qb_rewrite_set_conditions(query, conditions);
	return true;
}

bool
qb_rewrite_as_test(Node *condition, QbTest *test)
{
	const OpExpr *op = (OpExpr *) condition;
	bool is_reversed;
	Oid operator_oid;

	if (!is_opclause(condition) || list_length(op->args) != 2 ||
		op->opno >= FirstNormalObjectId || checkExprHasSubLink(condition) ||
		contain_volatile_functions(condition))
		return false;

	is_reversed = !contain_var_clause(linitial(op->args));
	operator_oid = is_reversed ? get_commutator(op->opno) : op->opno;
	test->left = is_reversed ? lsecond(op->args) : linitial(op->args);
	test->right = is_reversed ? linitial(op->args) : lsecond(op->args);
	test->symbol = get_opname(operator_oid);
	return test->symbol != NULL && !contain_var_clause(test->right);
}

Var *
qb_rewrite_truncated_column(Node *expression, char **unit)
{
	const FuncExpr *call = (FuncExpr *) expression;
	const Const *field;

	if (!is_funcclause(expression) || call->args == NIL ||
		!IsA(llast(call->args), Var))
		return NULL;
	switch (call->funcid)
	{
		case F_DATE_TIMESTAMP:
		case F_DATE_TIMESTAMPTZ:
			*unit = "day";
			return llast(call->args);
		case F_DATE_TRUNC_TEXT_TIMESTAMP:
		case F_DATE_TRUNC_TEXT_TIMESTAMPTZ:
			field = linitial(call->args);
			if (!IsA(field, Const) || field->constisnull)
				return NULL;
			*unit = TextDatumGetCString(field->constvalue);
			return llast(call->args);
		default:
			return NULL;
	}
}

static ParseState *
make_parser(void)
{
	ParseState *parser = make_parsestate(NULL);

	parser->p_expr_kind = EXPR_KIND_SELECT_TARGET;
	return parser;
}

/* So that it is equal() to the same thing in a user's statement. */
static Node *
with_collations(Node *expression)
{
	assign_expr_collations(make_parser(), expression);
	return expression;
}

Node *
qb_rewrite_operator(const char *name, Node *left, Node *right)
{
	return with_collations((Node *) make_op(
		make_parser(), SystemFuncName(pstrdup(name)), left, right, NULL, -1));
}

Node *
qb_rewrite_function(const char *name, List *args)
{
	return with_collations(ParseFuncOrColumn(
		make_parser(), SystemFuncName(pstrdup(name)), args, NULL,
		makeFuncCall(NIL, NIL, COERCE_EXPLICIT_CALL, -1), false, -1));
}

Node *
qb_rewrite_literal(Oid type, const char *value)
{
	Oid input;
	Oid input_param;

	getTypeInputInfo(type, &input, &input_param);
	return (Node *) makeConst(
		type, -1, get_typcollation(type), get_typlen(type),
		OidInputFunctionCall(input, pstrdup(value), input_param, -1), false,
		get_typbyval(type));
}

/* Such as "amount" or "sum_amount". */
static char *
name_output(const Query *query, Node *output)
{
	List *vars = pull_var_clause(output, PVC_RECURSE_AGGREGATES);
	const Var *var = vars != NIL ? linitial(vars) : NULL;
	char *column = "rows";
	char *unit;

	if (var != NULL && var->varattno > 0)
		column = get_rte_attribute_name(rt_fetch(var->varno, query->rtable),
										var->varattno);
	if (IsA(output, Aggref))
		return psprintf("%s_%s", get_func_name(((Aggref *) output)->aggfnoid),
						column);
	if (qb_rewrite_truncated_column(output, &unit) != NULL)
		return psprintf("%s_%s", column, unit);
	return column;
}

Query *
qb_rewrite_select(const Query *query, List *outputs)
{
	Query *select = makeNode(Query);
	List *names = NIL;

	select->commandType = CMD_SELECT;
	select->rtable = copyObject(query->rtable);
	select->jointree = copyObject(query->jointree);
	select->hasSubLinks = query->hasSubLinks;
	foreach_ptr(Node, output, outputs)
	{
		int position = list_length(names) + 1;
		char *name = name_output(query, output);

		if (strlen(name) >= NAMEDATALEN ||
			list_member(names, makeString(name)))
			name = psprintf("column_%d", position);
		names = lappend(names, makeString(name));
		select->targetList =
			lappend(select->targetList,
					makeTargetEntry((Expr *) output, (AttrNumber) position,
									name, false));
	}
	return select;
}

RangeTblEntry *
qb_rewrite_reference(const char *name, const Query *select)
{
	RangeTblEntry *rte = makeNode(RangeTblEntry);

	/* The deparser writes a WITH query's name without looking for it. */
	rte->rtekind = RTE_CTE;
	rte->ctename = pstrdup(name);
	rte->eref = makeAlias(name, NIL);
	rte->inFromCl = true;
	foreach_node(TargetEntry, output, select->targetList)
		rte->eref->colnames =
			lappend(rte->eref->colnames, makeString(output->resname));
	return rte;
}

Node *
qb_rewrite_column(int varno, List *outputs, Node *expression)
{
	for (int i = 0; i < list_length(outputs); i++)
		if (equal(list_nth(outputs, i), expression))
			return (Node *) makeVar(
				varno, (AttrNumber) (i + 1), exprType(expression),
				exprTypmod(expression), exprCollation(expression), 0);
	return NULL;
}

char *
qb_rewrite_deparse(Query *query)
{
	int level = NewGUCNestLevel();
	char *sql;

	/*
	 * With one table, names are not qualified, and ORDER BY could then take a
	 * column for an output of the same name.
	 */
	query = copyObject(query);
	if (query->sortClause != NIL || query->distinctClause != NIL)
		query->rtable = lappend(
			query->rtable, qb_rewrite_reference("unread", makeNode(Query)));

	set_config_option("search_path", "pg_catalog", PGC_USERSET, PGC_S_SESSION,
					  GUC_ACTION_SAVE, true, ERROR, false);
	set_config_option("DateStyle", "ISO", PGC_USERSET, PGC_S_SESSION,
					  GUC_ACTION_SAVE, true, ERROR, false);
	sql = pg_get_querydef(query, false);
	AtEOXact_GUC(true, level);
	return sql + strspn(sql, " ");
}

bool
qb_rewrite_is_equivalent(const QbTrace *trace, const char *sql)
{
	/* Both are run to their ends, wherever the recorded caller stopped. */
	const QbReplay *original = qb_trace_variant(
		trace, qb_rewrite_deparse(qb_rewrite_begin(trace->replay)),
		"extra_float_digits", "1");
	const QbReplay *rewritten =
		qb_trace_variant(trace, sql, "extra_float_digits", "1");

	return qb_answer_is_same(original, rewritten,
							 qb_trace_timeout_ms(original));
}

/* The lesser of best_ms and the time of one more run. */
static double
time_again(const QbReplay *replay, double timeout_ms, double best_ms)
{
	QbLayout published = {0};
	QbMeasurement run;

	if (!qb_replay_run(replay, &published, timeout_ms, NULL, NULL, &run) ||
		run.cut_off)
		return best_ms;
	return Min(best_ms, run.ms);
}

bool
qb_rewrite_offer(const QbTrace *trace, QbFinding *finding, const char *sql)
{
	const QbReplay *rewritten = qb_trace_variant(trace, sql, NULL, NULL);
	double timeout_ms = qb_trace_timeout_ms(trace->replay);
	double before_ms = trace->ms;
	double after_ms = DBL_MAX;

	for (int i = 0; i < TIMING_ROUNDS; i++)
	{
		after_ms = time_again(rewritten, Min(timeout_ms, 2 * before_ms + 100),
							  after_ms);
		before_ms = time_again(trace->replay, timeout_ms, before_ms);
	}
	if (after_ms > before_ms * (1 - qb_min_gain) ||
		!qb_rewrite_is_equivalent(trace, sql))
		return false;

	finding->sql = psprintf("%s;", sql);
	finding->sql_has_constants = true;
	finding->ms_at_stake *= 1 - after_ms / before_ms;
	finding->evidence = psprintf(
		"%s In a replay the rewrite returned the same rows in %.2f ms instead of %.2f ms.",
		finding->evidence, after_ms, before_ms);
	return true;
}
