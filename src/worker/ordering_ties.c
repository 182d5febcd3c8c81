/*
 * ordering_ties.c
 *	  Does a query's ORDER BY leave the order of any rows open?
 *
 * Take two rows that tie.  A column is "settled" if both must have the same
 * value in it: it is sorted by, or equal to a constant or to a settled column.
 * Once a unique key of a table is settled, so is its whole row.  If that comes
 * to hold for everything in FROM, the two rows are one.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "catalog/pg_index.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteHandler.h"
#include "rewrite/rewriteManip.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "base/compat.h"
#include "base/table.h"
#include "worker/leaves.h"
#include "worker/ordering_ties.h"

typedef struct Proof
{
	Query *query;
	Bitmapset **columns; /* the settled ones, by range table index */
	Bitmapset *rows;	 /* the entries whose whole row is */
	bool is_complete;	 /* in this round, nothing in FROM was unsettled */
	bool has_advanced;	 /* in this round */
} Proof;

static bool identify_row(Query *query, const Bitmapset *outputs);

Query *
qb_ordering_view_query(Oid relid)
{
	Relation view;
	Query *query;

	if (get_rel_relkind(relid) != RELKIND_VIEW ||
		(view = qb_leaves_open_if_free(relid)) == NULL)
		return NULL;
	query = copyObject(get_view_query(view));
	relation_close(view, AccessShareLock);
	return query;
}

static const Var *
as_column(const Node *node)
{
	const Var *var;

	while (IsA(node, RelabelType))
		node = (const Node *) ((const RelabelType *) node)->arg;
	var = (const Var *) node;
	return IsA(node, Var) && var->varlevelsup == 0 && var->varattno > 0 ? var
																		: NULL;
}

static bool
is_settled(const Proof *proof, Node *node)
{
	const Var *var = as_column(node);

	if (var != NULL)
		return bms_is_member(var->varno, proof->rows) ||
			   bms_is_member(var->varattno, proof->columns[var->varno]);
	return !contain_vars_of_level(node, 0) && !checkExprHasSubLink(node) &&
		   !contain_volatile_functions(node);
}

static void
settle(Proof *proof, const Var *var)
{
	if (var == NULL || is_settled(proof, (Node *) var))
		return;
	proof->columns[var->varno] =
		bms_add_member(proof->columns[var->varno], var->varattno);
	proof->has_advanced = true;
}

/* If only_for is not 0, the condition constrains just that entry's rows. */
static void
follow_equalities(Proof *proof, Node *condition, int only_for)
{
	const OpExpr *test = (const OpExpr *) condition;

	check_stack_depth();
	if (is_andclause(condition))
		foreach_ptr(Node, part, ((BoolExpr *) condition)->args)
			follow_equalities(proof, part, only_for);
	if (!is_opclause(condition) || list_length(test->args) != 2 ||
		get_mergejoin_opfamilies(test->opno) == NIL ||
		(OidIsValid(test->inputcollid) &&
		 !get_collation_isdeterministic(test->inputcollid)))
		return;

	for (int side = 0; side < 2; side++)
	{
		const Var *var = as_column(list_nth(test->args, side));

		if (var != NULL && (only_for == 0 || var->varno == only_for) &&
			is_settled(proof, list_nth(test->args, 1 - side)))
			settle(proof, var);
	}
}

/* Is this part of a table a unique index on some of these columns? */
static bool
is_key_within(Oid part, Oid relid, const Bitmapset *columns)
{
	HeapTuple row = SearchSysCacheCopy1(INDEXRELID, ObjectIdGetDatum(part));
	Form_pg_index index;

	if (!HeapTupleIsValid(row))
		return false;
	index = (Form_pg_index) GETSTRUCT(row);
	if (index->indrelid != relid || !index->indisunique ||
		!index->indisvalid ||
		!heap_attisnull(row, Anum_pg_index_indpred, NULL))
		return false;

	for (int i = 0; i < index->indnkeyatts; i++)
	{
		AttrNumber attnum = index->indkey.values[i];
		HeapTuple column = SearchSysCacheCopyAttNum(relid, attnum);

		/* A unique index admits any number of nulls, and they tie. */
		if (!HeapTupleIsValid(column) || !bms_is_member(attnum, columns) ||
			!(((Form_pg_attribute) GETSTRUCT(column))->attnotnull ||
			  index->indnullsnotdistinct))
			return false;
	}
	return true;
}

static bool
identify_source_row(const RangeTblEntry *source, const Bitmapset *columns)
{
	Query *view;

	if (source->rtekind == RTE_SUBQUERY)
		return !source->lateral && identify_row(source->subquery, columns);
	if (source->rtekind != RTE_RELATION)
		return false;
	view = qb_ordering_view_query(source->relid);
	if (view != NULL)
		return identify_row(view, columns);

	/* A key does not hold across inheritance children. */
	if (source->inh && source->relkind == RELKIND_RELATION &&
		has_subclass(source->relid))
		return false;
	foreach_oid(part, qb_table_parts(source->relid))
		if (is_key_within(part, source->relid, columns))
			return true;
	return false;
}

static void
visit_source(Proof *proof, int index)
{
	if (bms_is_member(index, proof->rows))
		return;
	if (identify_source_row(rt_fetch(index, proof->query->rtable),
							proof->columns[index]))
	{
		proof->rows = bms_add_member(proof->rows, index);
		proof->has_advanced = true;
	}
	else
		proof->is_complete = false;
}

static void
visit_from(Proof *proof, Node *node)
{
	check_stack_depth();
	if (IsA(node, RangeTblRef))
		visit_source(proof, ((RangeTblRef *) node)->rtindex);
	else if (IsA(node, FromExpr))
	{
		follow_equalities(proof, ((FromExpr *) node)->quals, 0);
		foreach_ptr(Node, item, ((FromExpr *) node)->fromlist)
			visit_from(proof, item);
	}
	else
	{
		JoinExpr *join = castNode(JoinExpr, node);

		if (join->jointype == JOIN_INNER)
			follow_equalities(proof, join->quals, 0);
		else if (join->jointype == JOIN_LEFT && IsA(join->rarg, RangeTblRef))
			follow_equalities(proof, join->quals,
							  ((RangeTblRef *) join->rarg)->rtindex);
		visit_from(proof, join->larg);
		visit_from(proof, join->rarg);
	}
}

/* The positions in the target list of these SortGroupClauses. */
static Bitmapset *
positions_of(const Query *query, List *clauses)
{
	Bitmapset *positions = NULL;

	foreach_node(SortGroupClause, clause, clauses)
		positions = bms_add_member(
			positions,
			get_sortgroupclause_tle(clause, query->targetList)->resno);
	return positions;
}

static bool
covers(const Bitmapset *outputs, const Query *query, List *clauses)
{
	return clauses != NIL &&
		   bms_is_subset(positions_of(query, clauses), outputs);
}

/* Can no two of the query's rows agree at these target list positions? */
static bool
identify_row(Query *query, const Bitmapset *outputs)
{
	Proof proof = {.query = query};

	if (query->setOperations != NULL || query->groupingSets != NIL ||
		query->hasTargetSRFs)
		return false;
	if (covers(outputs, query, query->groupClause) ||
		covers(outputs, query, query->distinctClause) ||
		(query->hasAggs && query->groupClause == NIL))
		return true;

	qb_query_inline_groups(query);
	proof.columns =
		palloc0(sizeof(Bitmapset *) * (list_length(query->rtable) + 1));
	foreach_node(TargetEntry, output, query->targetList)
		if (bms_is_member(output->resno, outputs))
			settle(&proof, as_column((Node *) output->expr));
	do
	{
		proof.is_complete = true;
		proof.has_advanced = false;
		visit_from(&proof, (Node *) query->jointree);
	} while (proof.has_advanced && !proof.is_complete);
	return proof.is_complete;
}

bool
qb_ordering_may_tie(Query *query)
{
	Bitmapset *sorted = positions_of(query, query->sortClause);

	/* Rows that tie in every column that is returned look alike. */
	foreach_node(TargetEntry, output, query->targetList)
		if (!output->resjunk && !bms_is_member(output->resno, sorted))
			return !identify_row(query, sorted);
	return false;
}

/* Numbers that start again in each PARTITION BY pick rows, and not pages. */
static bool
numbers_ties(Node *node, Query *query)
{
	if (node == NULL)
		return false;
	if (IsA(node, WindowFunc) &&
		((WindowFunc *) node)->winfnoid == F_ROW_NUMBER)
		foreach_node(WindowClause, window, query->windowClause)
			if (window->winref == ((WindowFunc *) node)->winref &&
				window->partitionClause == NIL &&
				!identify_row(query, positions_of(query, window->orderClause)))
				return true;
	return expression_tree_walker(node, numbers_ties, query);
}

bool
qb_ordering_numbers_ties(Query *query)
{
	return query->hasWindowFuncs &&
		   numbers_ties((Node *) query->targetList, query);
}
