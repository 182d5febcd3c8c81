/*
 * length_guard.c
 *	  Letting the planner use btrees that leave out over-long values.
 *
 * A guard is a condition COALESCE(octet_length(x), 0) <= n in an index's
 * predicate.  It is never null, and the planner can never prove it.  We can,
 * where the statement compares x with short constants, and then the index
 * serves alone.  Otherwise it serves together with its overflow index.
 *
 * Either way the planner makes the paths itself, while the index shows it a
 * predicate without guards, whose default selectivity would also skew costs.
 * The real predicate is back before a plan is made, since a lossy bitmap scan
 * must recheck it.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/genam.h"
#include "catalog/pg_am.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/prep.h"
#include "optimizer/restrictinfo.h"
#include "utils/array.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "base/compat.h"
#include "steer/length_guard.h"
#include "steer/overflow.h"

typedef struct Guard
{
	Node *value; /* x, less any relabeling */
	int max_bytes;
} Guard;

typedef struct GuardedIndex
{
	IndexOptInfo *index;
	List *predicate;	  /* the real one, which is made up of: */
	List *guard_clauses;  /* its guards */
	List *conditions;	  /* and the rest */
	List *unproven;		  /* Guard, for those that the statement leaves open */
	bool conditions_hold; /* the statement implies them */
} GuardedIndex;

static Node *
strip_relabeling(Node *node)
{
	while (IsA(node, RelabelType))
		node = (Node *) ((RelabelType *) node)->arg;
	return node;
}

static bool
is_constant(const Node *node)
{
	return IsA(node, Const) && !((const Const *) node)->constisnull;
}

/* The guard that a predicate's condition is, or NULL. */
static Guard *
parse_guard(Node *clause)
{
	OpExpr *comparison = (OpExpr *) clause;
	CoalesceExpr *coalesce;
	FuncExpr *length;
	Const *fallback;
	Const *limit;
	Guard *guard;

	if (!IsA(clause, OpExpr) || get_opcode(comparison->opno) != F_INT4LE)
		return NULL;
	coalesce = linitial(comparison->args);
	limit = lsecond(comparison->args);
	if (!IsA(coalesce, CoalesceExpr) || list_length(coalesce->args) != 2 ||
		!is_constant((Node *) limit) || DatumGetInt32(limit->constvalue) < 0)
		return NULL;
	length = linitial(coalesce->args);
	fallback = lsecond(coalesce->args);
	if (!IsA(length, FuncExpr) || !is_constant((Node *) fallback) ||
		DatumGetInt32(fallback->constvalue) != 0)
		return NULL;
	if (length->funcid != F_OCTET_LENGTH_TEXT &&
		length->funcid != F_OCTET_LENGTH_BYTEA &&
		length->funcid != F_OCTET_LENGTH_BPCHAR &&
		length->funcid != F_OCTET_LENGTH_BIT)
		return NULL;

	guard = palloc(sizeof(Guard));
	guard->value = strip_relabeling(linitial(length->args));
	guard->max_bytes = DatumGetInt32(limit->constvalue);
	return guard;
}

bool
qb_length_guard_is_whole_predicate(Oid indexid)
{
	HeapTuple tuple = SearchSysCache1(INDEXRELID, ObjectIdGetDatum(indexid));
	bool is_partial;
	Relation index;
	List *predicate;

	/* A hypothetical index is not in the catalog. */
	if (!HeapTupleIsValid(tuple))
		return false;
	is_partial = !heap_attisnull(tuple, Anum_pg_index_indpred, NULL);
	ReleaseSysCache(tuple);
	if (!is_partial)
		return false;

	index = index_open(indexid, NoLock);
	predicate = RelationGetIndexPredicate(index);
	index_close(index, NoLock);

	foreach_ptr(Node, clause, predicate)
		if (parse_guard(clause) == NULL)
			return false;
	return predicate != NIL;
}

/* Is the operator true only of operands with the same bytes? */
static bool
is_bytewise_equality(Oid operator, Oid collation)
{
	Oid function = get_opcode(operator);

	return function == F_BYTEAEQ ||
		   (function == F_TEXTEQ && OidIsValid(collation) &&
			get_collation_isdeterministic(collation));
}

static bool
is_guarded_value(Node *node, const Guard *guard)
{
	return equal(strip_relabeling(node), guard->value);
}

static bool
fits(Datum value, const Guard *guard)
{
	return toast_raw_datum_size(value) - VARHDRSZ <= (Size) guard->max_bytes;
}

static bool
equality_proves(const OpExpr *equality, const Guard *guard)
{
	Node *value;
	Node *constant;

	if (!is_bytewise_equality(equality->opno, equality->inputcollid))
		return false;
	value = linitial(equality->args);
	constant = lsecond(equality->args);
	if (IsA(value, Const))
	{
		constant = value;
		value = lsecond(equality->args);
	}
	return is_constant(constant) && is_guarded_value(value, guard) &&
		   fits(((Const *) constant)->constvalue, guard);
}

static bool
list_proves(const ScalarArrayOpExpr *in, const Guard *guard)
{
	Const *array = lsecond(in->args);
	ArrayIterator elements;
	Datum element;
	bool is_null;
	bool all_fit = true;

	if (!in->useOr || !is_constant((Node *) array) ||
		!is_guarded_value(linitial(in->args), guard) ||
		!is_bytewise_equality(in->opno, in->inputcollid))
		return false;

	elements =
		array_create_iterator(DatumGetArrayTypeP(array->constvalue), 0, NULL);
	while (all_fit && array_iterate(elements, &element, &is_null))
		all_fit = is_null || fits(element, guard);
	array_free_iterator(elements);
	return all_fit;
}

/*
 * Does the guard hold for every row that passes clause?  Whatever the answer,
 * the comparisons inside it of which that is true are added to *witnesses.
 */
static bool
clause_proves(Node *clause, const Guard *guard, List **witnesses)
{
	bool proves = false;

	if (is_andclause(clause) || is_orclause(clause))
	{
		List *arms = ((BoolExpr *) clause)->args;
		int proving = 0;

		foreach_ptr(Node, arm, arms)
			proving += clause_proves(arm, guard, witnesses);
		return proving >= (is_orclause(clause) ? list_length(arms) : 1);
	}

	if (IsA(clause, OpExpr))
		proves = equality_proves((OpExpr *) clause, guard);
	else if (IsA(clause, ScalarArrayOpExpr))
		proves = list_proves((ScalarArrayOpExpr *) clause, guard);
	else if (IsA(clause, NullTest))
		proves = ((NullTest *) clause)->nulltesttype == IS_NULL &&
				 is_guarded_value((Node *) ((NullTest *) clause)->arg, guard);

	if (proves)
		*witnesses = lappend(*witnesses, clause);
	return proves;
}

static bool
statement_proves(const RelOptInfo *rel, const Guard *guard, List **witnesses)
{
	*witnesses = NIL;
	foreach_node(RestrictInfo, restriction, rel->baserestrictinfo)
		if (clause_proves((Node *) restriction->clause, guard, witnesses))
			return true;
	return false;
}

/* Have the planner work on these indexes alone. */
static void
with_indexes(PlannerInfo *root, RelOptInfo *rel, List *indexes,
			 void (*work)(PlannerInfo *root, RelOptInfo *rel))
{
	List *all_indexes = rel->indexlist;

	rel->indexlist = indexes;
	work(root, rel);
	rel->indexlist = all_indexes;
}

static void
show_predicate(const GuardedIndex *guarded, List *predicate, bool holds)
{
	guarded->index->indpred = predicate;
	guarded->index->predOK = holds && predicate != NIL;
}

static void
restore_predicate(const GuardedIndex *guarded)
{
	show_predicate(guarded, guarded->predicate, false);
}

/* Returns NULL if the index has no guard. */
static GuardedIndex *
examine_index(PlannerInfo *root, RelOptInfo *rel, IndexOptInfo *index)
{
	GuardedIndex *guarded = palloc0(sizeof(GuardedIndex));

	guarded->index = index;
	guarded->predicate = index->indpred;
	foreach_ptr(Node, clause, guarded->predicate)
	{
		Guard *guard = parse_guard(clause);
		List *witnesses;

		if (guard == NULL)
		{
			guarded->conditions = lappend(guarded->conditions, clause);
			continue;
		}
		guarded->guard_clauses = lappend(guarded->guard_clauses, clause);
		if (!statement_proves(rel, guard, &witnesses))
			guarded->unproven = lappend(guarded->unproven, guard);
	}
	if (guarded->guard_clauses == NIL)
		return NULL;

	guarded->conditions_hold = true;
	if (guarded->conditions != NIL)
	{
		show_predicate(guarded, guarded->conditions, false);
		with_indexes(root, rel, list_make1(index), check_index_predicates);
		guarded->conditions_hold = index->predOK;
		restore_predicate(guarded);
	}
	return guarded;
}

/*
 * Show a predicate that implies the real one and that the planner can prove,
 * if only for some arms of an OR.  Returns false if there is none.
 */
static bool
show_provable_predicate(const RelOptInfo *rel, const GuardedIndex *guarded)
{
	List *predicate = list_copy(guarded->conditions);

	foreach_ptr(Guard, guard, guarded->unproven)
	{
		List *witnesses;

		statement_proves(rel, guard, &witnesses);
		if (witnesses == NIL)
			return false;
		predicate = lappend(predicate, list_length(witnesses) == 1
										   ? linitial(witnesses)
										   : make_orclause(witnesses));
	}
	show_predicate(guarded, predicate,
				   guarded->conditions_hold && guarded->unproven == NIL);
	return true;
}

static void
add_paths_without_overflow(PlannerInfo *root, RelOptInfo *rel,
						   List *guarded_indexes)
{
	List *usable = NIL;

	foreach_ptr(GuardedIndex, guarded, guarded_indexes)
		if (show_provable_predicate(rel, guarded))
			usable = lappend(usable, guarded->index);
	if (usable == NIL)
		return;

	/* The other arms of an OR may need the other indexes. */
	foreach_node(RestrictInfo, restriction, rel->baserestrictinfo)
		if (restriction_is_or_clause(restriction))
			usable = rel->indexlist;
	with_indexes(root, rel, usable, create_index_paths);

	foreach_ptr(GuardedIndex, guarded, guarded_indexes)
		restore_predicate(guarded);
}

/*
 * The indexes that hold, of the rows that meet the conditions, all those that
 * fail the guards and no others.
 */
static List *
find_overflow_indexes(const RelOptInfo *rel, const GuardedIndex *guarded)
{
	List *too_long = list_make1(
		negate_clause((Node *) make_ands_explicit(guarded->guard_clauses)));
	List *left_out = list_concat_copy(too_long, guarded->conditions);
	List *found = NIL;

	foreach_node(IndexOptInfo, index, rel->indexlist)
	{
		if (index->relam == BTREE_AM_OID && index != guarded->index &&
			predicate_implied_by(too_long, index->indpred, false) &&
			predicate_implied_by(index->indpred, left_out, false))
			found = lappend(found, index);
	}
	return found;
}

/*
 * After a concurrent update, a locked row is checked again by the first scan
 * of its relation alone.  An index scan then tests the statement's conditions,
 * which is right, but a bitmap scan would test its index's guards as well.
 */
static bool
may_be_rechecked(PlannerInfo *root, const RelOptInfo *rel)
{
	return bms_is_member((int) rel->relid, root->all_result_relids) ||
		   get_plan_rowmark(root->rowMarks, rel->relid) != NULL;
}

static void
add_paths_with_overflow(PlannerInfo *root, RelOptInfo *rel,
						const GuardedIndex *guarded)
{
	List *other_paths = rel->pathlist;
	List *other_partial_paths = rel->partial_pathlist;
	bool had_bitmaps = guarded->index->amhasgetbitmap;
	List *paths;
	List *overflow_indexes;

	rel->pathlist = rel->partial_pathlist = NIL;
	show_predicate(guarded, guarded->conditions, true);

	guarded->index->amhasgetbitmap =
		had_bitmaps && !may_be_rechecked(root, rel);
	with_indexes(root, rel, list_make1(guarded->index), create_index_paths);
	guarded->index->amhasgetbitmap = had_bitmaps;

	restore_predicate(guarded);
	paths = list_concat(rel->pathlist, rel->partial_pathlist);
	rel->pathlist = other_paths;
	rel->partial_pathlist = other_partial_paths;
	if (paths == NIL)
		return;

	overflow_indexes = find_overflow_indexes(rel, guarded);
	foreach_node(IndexOptInfo, overflow, overflow_indexes)
		foreach_ptr(Path, path, paths)
			qb_overflow_add_paths(root, path, overflow);
}

/* Only a TID scan can do that, and since version 18 no other is offered. */
static bool
follows_cursor(const RelOptInfo *rel)
{
	foreach_node(RestrictInfo, restriction, rel->baserestrictinfo)
		if (IsA(restriction->clause, CurrentOfExpr))
			return true;
	return false;
}

bool
qb_length_guard_add_paths(PlannerInfo *root, RelOptInfo *rel,
						  const RangeTblEntry *rte, bool may_append)
{
	List *guarded_indexes = NIL;

	if (rte->inh || rte->tablesample != NULL || follows_cursor(rel))
		return false;

	foreach_node(IndexOptInfo, index, rel->indexlist)
	{
		GuardedIndex *guarded;

		if (index->indpred == NIL || index->predOK ||
			index->relam != BTREE_AM_OID || IS_DUMMY_REL(rel))
			continue;
		guarded = examine_index(root, rel, index);
		if (guarded != NULL)
			guarded_indexes = lappend(guarded_indexes, guarded);
	}
	if (guarded_indexes == NIL)
		return false;

	add_paths_without_overflow(root, rel, guarded_indexes);
	foreach_ptr(GuardedIndex, guarded, guarded_indexes)
		if (may_append && guarded->conditions_hold && guarded->unproven != NIL)
			add_paths_with_overflow(root, rel, guarded);
	return true;
}
