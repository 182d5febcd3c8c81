/*
 * access.c
 *	  Learning from the planner what a statement wants of each table.
 *
 * By the time it has made a relation's paths, the planner has flattened views
 * and subqueries, folded constants and drawn conclusions from equalities.
 * Reading its notes shows just what an index could be matched against.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/stratnum.h"
#include "access/transam.h"
#include "catalog/pg_am.h"
#include "catalog/pg_class.h"
#include "catalog/pg_opclass.h"
#include "common/string.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/paths.h"
#include "utils/builtins.h"
#include "utils/catcache.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "advise/access.h"
#include "advise/fit.h"
#include "base/compat.h"

/* An OR with more arms than this is left to a sequential scan. */
#define MAX_OR_ARMS 16

typedef struct Collector
{
	QbModel *model;
	MemoryContext context; /* the model's */
	List *accesses;
} Collector;

typedef struct TableScan
{
	PlannerInfo *root;
	RelOptInfo *rel;
	Oid relid;
	QbAccess *access;
} TableScan;

Oid
qb_access_sibling_opclass(Oid am, Oid opclass, const char *suffix)
{
	Oid type = get_opclass_input_type(opclass);
	CatCList *all = SearchSysCacheList1(CLAAMNAMENSP, ObjectIdGetDatum(am));
	Oid sibling = InvalidOid;

	for (int i = 0; i < all->n_members && !OidIsValid(sibling); i++)
	{
		Form_pg_opclass form =
			(Form_pg_opclass) GETSTRUCT(&all->members[i]->tuple);

		if (form->opcintype == type && form->oid < FirstNormalObjectId &&
			pg_str_endswith(NameStr(form->opcname), suffix))
			sibling = form->oid;
	}
	ReleaseSysCacheList(all);
	return sibling;
}

static bool
is_not_portable(Node *node, void *arg)
{
	if (node == NULL)
		return false;
	if (IsA(node, SubPlan) || IsA(node, AlternativeSubPlan) ||
		IsA(node, PlaceHolderVar))
		return true;
	return expression_tree_walker(node, is_not_portable, arg);
}

static bool
mentions_table(const TableScan *scan, Node *node)
{
	return bms_is_member((int) scan->rel->relid,
						 pull_varnos(scan->root, node));
}

/* The operand as an index column, or NULL if it cannot be one. */
static QbColumn *
column_for(const TableScan *scan, Node *operand, Oid collation)
{
	QbTable *table = scan->access->table;
	QbColumn *column;

	if (!mentions_table(scan, operand) || is_not_portable(operand, NULL))
		return NULL;
	foreach_node(Var, var, pull_var_clause(operand, 0))
	{
		if (var->varno != (int) scan->rel->relid)
			return NULL;
	}

	column = qb_model_column(
		qb_model_key(table, qb_model_import(table, scan->relid, operand)));
	if (OidIsValid(collation) && OidIsValid(column->collation))
		column->collation = collation;
	return column->key->is_safe &&
				   !qb_fit_shows_values(column->key->expression)
			   ? column
			   : NULL;
}

static int
btree_strategy(const QbColumn *column, Oid operator_oid)
{
	if (!OidIsValid(column->opclass))
		return InvalidStrategy;
	return get_op_opfamily_strategy(operator_oid,
									get_opclass_family(column->opclass));
}

/* Does this pattern match fix the first characters of the value? */
static bool
fixes_prefix(Oid function, Node *pattern)
{
	const char *start;

	if (!IsA(pattern, Const) || ((Const *) pattern)->constisnull)
		return false;
	switch (function)
	{
		case F_STARTS_WITH:
			return true;
		case F_TEXTLIKE:
		case F_BPCHARLIKE:
			start = TextDatumGetCString(((Const *) pattern)->constvalue);
			return start[0] != '%' && start[0] != '_';
		case F_TEXTREGEXEQ:
		case F_BPCHARREGEXEQ:
			start = TextDatumGetCString(((Const *) pattern)->constvalue);
			return start[0] == '^';
		default:
			return false;
	}
}

static void
classify_prefix(QbCondition *condition)
{
	QbColumn *column = condition->column;

	if (!OidIsValid(column->opclass))
		return;
	column->opclass = qb_access_sibling_opclass(BTREE_AM_OID, column->opclass,
												"_pattern_ops");
	if (OidIsValid(column->opclass))
		condition->use = QB_USE_PREFIX;
}

static void
classify_operator(const TableScan *scan, QbCondition *condition,
				  Oid operator_oid, Oid collation, Node *left, Node *right)
{
	int strategy;

	if (!mentions_table(scan, left))
	{
		Node *other = left;

		left = right;
		right = other;
		operator_oid = get_commutator(operator_oid);
	}
	if (!OidIsValid(operator_oid) || mentions_table(scan, right) ||
		contain_volatile_functions(right) ||
		(condition->column = column_for(scan, left, collation)) == NULL)
		return;

	condition->operator_oid = operator_oid;
	strategy = btree_strategy(condition->column, operator_oid);
	if (strategy == BTEqualStrategyNumber)
		condition->use = QB_USE_POINT;
	else if (strategy != InvalidStrategy)
		condition->use = QB_USE_RANGE;
	else
	{
		condition->use = QB_USE_OPERATOR;
		if (fixes_prefix(get_opcode(operator_oid), right))
			classify_prefix(condition);
	}
}

/* For a clause that asks for one value of its operand, without an operator. */
static void
classify_test(const TableScan *scan, QbCondition *condition, Node *operand)
{
	QbColumn *column = column_for(scan, operand, InvalidOid);

	if (column != NULL && OidIsValid(column->opclass))
	{
		condition->column = column;
		condition->use = QB_USE_POINT;
	}
}

static QbCondition *
classify(const TableScan *scan, Node *clause)
{
	QbCondition *condition = palloc0(sizeof(QbCondition));

	condition->use = QB_USE_NONE;
	if (is_opclause(clause) && list_length(((OpExpr *) clause)->args) == 2)
	{
		OpExpr *op = (OpExpr *) clause;

		classify_operator(scan, condition, op->opno, op->inputcollid,
						  linitial(op->args), lsecond(op->args));
	}
	else if (IsA(clause, ScalarArrayOpExpr))
	{
		ScalarArrayOpExpr *op = (ScalarArrayOpExpr *) clause;

		if (op->useOr && mentions_table(scan, linitial(op->args)))
			classify_operator(scan, condition, op->opno, op->inputcollid,
							  linitial(op->args),
							  (Node *) list_make1(lsecond(op->args)));
		if (condition->use == QB_USE_POINT)
			condition->use = QB_USE_LIST;
	}
	else if (IsA(clause, RowCompareExpr))
	{
		RowCompareExpr *row = (RowCompareExpr *) clause;

		classify_operator(scan, condition, linitial_oid(row->opnos),
						  linitial_oid(row->inputcollids),
						  linitial(row->largs), linitial(row->rargs));
	}
	else if (is_funcclause(clause) &&
			 ((FuncExpr *) clause)->funcid == F_STARTS_WITH)
	{
		FuncExpr *call = (FuncExpr *) clause;

		condition->column =
			column_for(scan, linitial(call->args), call->inputcollid);
		if (condition->column != NULL)
			classify_prefix(condition);
	}
	else if (IsA(clause, NullTest) &&
			 ((NullTest *) clause)->nulltesttype == IS_NULL)
		classify_test(scan, condition, (Node *) ((NullTest *) clause)->arg);
	else if (IsA(clause, Var))
		classify_test(scan, condition, clause);
	else if (is_notclause(clause) && IsA(get_notclausearg(clause), Var))
		classify_test(scan, condition, (Node *) get_notclausearg(clause));

	return condition;
}

/* Make "b > a" the same predicate as "a < b". */
static void
put_columns_in_order(Node *clause)
{
	OpExpr *op = (OpExpr *) clause;

	if (is_opclause(clause) && list_length(op->args) == 2 &&
		IsA(linitial(op->args), Var) && IsA(lsecond(op->args), Var) &&
		linitial_node(Var, op->args)->varattno >
			lsecond_node(Var, op->args)->varattno &&
		OidIsValid(get_commutator(op->opno)))
	{
		CommuteOpExpr(op);
		set_opfuncid(op);
	}
}

static QbCondition *
restriction(const TableScan *scan, Node *clause)
{
	QbCondition *condition = classify(scan, clause);

	condition->selectivity = clause_selectivity(
		scan->root, clause, (int) scan->rel->relid, JOIN_INNER, NULL);
	if (!is_not_portable(clause, NULL) &&
		bms_is_subset(pull_varnos(scan->root, clause), scan->rel->relids))
		condition->clause =
			qb_model_import(scan->access->table, scan->relid, clause);
	put_columns_in_order(condition->clause);
	return condition;
}

static void
add_alternatives(const TableScan *scan, const BoolExpr *either)
{
	if (list_length(either->args) > MAX_OR_ARMS)
		return;

	foreach_ptr(Expr, arm, either->args)
	{
		List *conditions = NIL;

		foreach_ptr(Node, clause, make_ands_implicit(arm))
			conditions = lappend(conditions, restriction(scan, clause));
		scan->access->alternatives =
			lappend(scan->access->alternatives, conditions);
	}
}

/*
 * A value that an outer query supplies anew for each of its rows acts like a
 * join key, though the planner lists it among the restrictions.
 */
static bool
has_outer_value(Node *node, void *arg)
{
	if (node == NULL)
		return false;
	if (IsA(node, Param))
		return ((Param *) node)->paramkind == PARAM_EXEC;
	return expression_tree_walker(node, has_outer_value, arg);
}

static void
add_restrictions(const TableScan *scan)
{
	QbAccess *access = scan->access;

	foreach_node(RestrictInfo, info, scan->rel->baserestrictinfo)
	{
		QbCondition *condition = restriction(scan, (Node *) info->clause);

		if (condition->use == QB_USE_POINT &&
			has_outer_value((Node *) info->clause, NULL))
			condition->use = QB_USE_JOIN;
		access->conditions = lappend(access->conditions, condition);

		if (is_orclause(info->clause))
			add_alternatives(scan, (BoolExpr *) info->clause);
	}
}

static bool
add_join_key(PlannerInfo *root, RelOptInfo *rel, EquivalenceClass *class,
			 EquivalenceMember *member, void *arg)
{
	const TableScan *scan = arg;
	QbColumn *column =
		column_for(scan, (Node *) member->em_expr, class->ec_collation);

	if (column != NULL && OidIsValid(column->opclass))
	{
		QbCondition *condition = palloc0(sizeof(QbCondition));

		condition->use = QB_USE_JOIN;
		condition->column = column;
		condition->selectivity = 1;
		scan->access->conditions =
			lappend(scan->access->conditions, condition);
	}

	/* We only want to see the members, not to have clauses made. */
	return false;
}

static void
add_joins(TableScan *scan)
{
	QbAccess *access = scan->access;

	if (scan->rel->has_eclass_joins)
		generate_implied_equalities_for_column(scan->root, scan->rel,
											   add_join_key, scan, NULL);

	/* Outer joins, inequalities and ORs make no equivalence class. */
	foreach_node(RestrictInfo, info, scan->rel->joininfo)
	{
		QbCondition *condition = classify(scan, (Node *) info->clause);

		if (condition->use == QB_USE_POINT || condition->use == QB_USE_LIST)
			condition->use = QB_USE_JOIN;
		condition->selectivity = 1;
		if (condition->use != QB_USE_NONE)
			access->conditions = lappend(access->conditions, condition);
		else if (is_orclause(info->clause))
			add_alternatives(scan, (BoolExpr *) info->clause);
	}
}

static void
add_order(const TableScan *scan)
{
	foreach_node(PathKey, wanted, scan->root->query_pathkeys)
	{
		EquivalenceMember *member = find_computable_ec_member(
			scan->root, wanted->pk_eclass, scan->rel->reltarget->exprs,
			scan->rel->relids, false);
		QbColumn *column = member ? column_for(scan, (Node *) member->em_expr,
											   wanted->pk_eclass->ec_collation)
								  : NULL;

		if (column == NULL || !OidIsValid(column->opclass) ||
			get_opclass_family(column->opclass) != wanted->pk_opfamily)
			break;
		column->descending = qb_pathkey_is_descending(wanted);
		column->nulls_first = wanted->pk_nulls_first;
		scan->access->order = lappend(scan->access->order, column);
	}
}

/*
 * An index can be read backwards, and an ascending one packs better when new
 * rows have ever larger values.
 */
static void
prefer_ascending(List *order)
{
	foreach_ptr(QbColumn, column, order)
	{
		if (!column->descending || !column->nulls_first)
			return;
	}
	foreach_ptr(QbColumn, column, order)
		column->descending = column->nulls_first = false;
}

static Bitmapset *
columns_in(const TableScan *scan, Node *node)
{
	List *own = NIL;

	foreach_node(Var, var, pull_var_clause(node, PVC_RECURSE_PLACEHOLDERS))
	{
		if (var->varno == (int) scan->rel->relid)
			own = lappend(own, var);
	}
	return qb_model_columns_of(
		qb_model_import(scan->access->table, scan->relid, (Node *) own));
}

static void
add_columns(const TableScan *scan)
{
	QbAccess *access = scan->access;
	QbTable *table = access->table;
	Bitmapset *all;

	access->returned = columns_in(scan, (Node *) scan->rel->reltarget->exprs);
	all = bms_copy(access->returned);
	foreach_node(RestrictInfo, info, scan->rel->baserestrictinfo)
	{
		Bitmapset *columns = columns_in(scan, (Node *) info->clause);

		all = bms_add_members(all, columns);

		/* No condition of ours accounts for these. */
		if (is_not_portable((Node *) info->clause, NULL))
			access->returned = bms_add_members(access->returned, columns);
	}
	access->needs_heap = bms_is_member(0, all);
	table->columns_read =
		bms_add_members(table->columns_read, bms_del_member(all, 0));
}

/* A partitioned table speaks for its partitions; other parents do not. */
static bool
stands_for_table(PlannerInfo *root, RelOptInfo *rel, RangeTblEntry *rte)
{
	if (rte->rtekind != RTE_RELATION || IS_DUMMY_REL(rel) ||
		(rte->inh && rte->relkind != RELKIND_PARTITIONED_TABLE))
		return false;
	if (rel->reloptkind == RELOPT_OTHER_MEMBER_REL)
	{
		Index parent = root->append_rel_array[rel->relid]->parent_relid;

		return root->simple_rte_array[parent]->relkind !=
			   RELKIND_PARTITIONED_TABLE;
	}
	return true;
}

static void
observe_scan(PlannerInfo *root, RelOptInfo *rel, RangeTblEntry *rte, void *arg)
{
	Collector *collector = arg;
	MemoryContext planner_context;
	QbTable *table;

	if (!stands_for_table(root, rel, rte))
		return;

	planner_context = MemoryContextSwitchTo(collector->context);
	table = qb_model_table(collector->model, rte->relid);
	if (table->may_change)
	{
		TableScan scan = {root, rel, rte->relid, palloc0(sizeof(QbAccess))};

		scan.access->table = table;
		scan.access->rows = rel->rows;
		add_restrictions(&scan);
		add_joins(&scan);
		add_order(&scan);
		prefer_ascending(scan.access->order);
		add_columns(&scan);
		collector->accesses = lappend(collector->accesses, scan.access);
	}
	MemoryContextSwitchTo(planner_context);
}

bool
qb_access_collect(QbModel *model, const QbReplay *replay, List **accesses)
{
	Collector collector = {model, CurrentMemoryContext, NIL};
	QbLayout layout = {.on_paths = observe_scan, .arg = &collector};
	MemoryContext scratch = AllocSetContextCreate(
		CurrentMemoryContext, "query_booster access", ALLOCSET_DEFAULT_SIZES);
	bool planned;

	MemoryContextSwitchTo(scratch);
	planned = qb_replay_plan(replay, &layout) != NULL;
	MemoryContextSwitchTo(collector.context);
	MemoryContextDelete(scratch);

	*accesses = collector.accesses;
	return planned;
}
