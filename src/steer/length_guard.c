/*
 * length_guard.c
 *	  Letting the planner use btrees whose predicates have guards.
 *
 * The planner can never prove a guard.  We can, where the statement compares
 * its value with suitable constants (see proof.h), and then the index serves
 * alone.  If a length guard is left open, it serves together with its overflow
 * index.
 *
 * Either way the planner makes the paths itself, while the index shows it a
 * predicate without guards, whose default selectivity would also skew costs.
 * The real predicate is back before a plan is made, since a lossy bitmap scan
 * must recheck it, and no condition may be dropped on the strength of another.
 */
#include "postgres.h"

#include "access/genam.h"
#include "catalog/pg_am.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/prep.h"
#include "optimizer/restrictinfo.h"

#include "base/compat.h"
#include "steer/length_guard.h"
#include "steer/overflow.h"
#include "steer/proof.h"

typedef struct GuardedIndex
{
	IndexOptInfo *index;
	List *predicate;	 /* the real one, which is made up of: */
	List *guard_clauses; /* its length guards */
	List *others;		 /* and the rest */

	/* Those, with what the statement says in place of each hash guard. */
	List *conditions;
	bool conditions_hold; /* the statement implies them */
	List *unproven;		  /* QbGuard: the length guards that it leaves open */
} GuardedIndex;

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
	{
		const QbGuard *guard = qb_proof_parse_guard(clause);

		if (guard == NULL || QB_IS_HASH_GUARD(guard))
			return false;
	}
	return predicate != NIL;
}

static bool
statement_proves(const RelOptInfo *rel, const QbGuard *guard, List **witnesses)
{
	*witnesses = NIL;
	foreach_node(RestrictInfo, restriction, rel->baserestrictinfo)
		if (qb_proof_follows(guard, (Node *) restriction->clause, witnesses))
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

static Expr *
any_of(List *clauses)
{
	return list_length(clauses) == 1 ? linitial(clauses)
									 : make_orclause(clauses);
}

/* This also spares the index's scans the tests that the conditions imply. */
static bool
planner_proves(PlannerInfo *root, const GuardedIndex *guarded,
			   List *conditions)
{
	IndexOptInfo *index = guarded->index;
	bool holds;

	show_predicate(guarded, conditions, false);
	with_indexes(root, index->rel, list_make1(index), check_index_predicates);
	holds = index->predOK;
	restore_predicate(guarded);
	return holds;
}

/* Returns NULL if the index has no guard, or a hash guard that bars it. */
static GuardedIndex *
examine_index(PlannerInfo *root, RelOptInfo *rel, IndexOptInfo *index)
{
	GuardedIndex *guarded = palloc0(sizeof(GuardedIndex));
	List *ordinary = NIL;

	guarded->index = index;
	guarded->predicate = index->indpred;
	guarded->conditions_hold = true;
	foreach_ptr(Node, clause, guarded->predicate)
	{
		QbGuard *guard = qb_proof_parse_guard(clause);
		List *witnesses = NIL;
		bool holds = guard != NULL && statement_proves(rel, guard, &witnesses);

		if (guard != NULL && !QB_IS_HASH_GUARD(guard))
		{
			guarded->guard_clauses = lappend(guarded->guard_clauses, clause);
			if (!holds)
				guarded->unproven = lappend(guarded->unproven, guard);
			continue;
		}

		guarded->others = lappend(guarded->others, clause);
		if (guard == NULL)
			ordinary = lappend(ordinary, clause);
		else if (witnesses == NIL)
			return NULL;
		else
		{
			guarded->conditions = lappend(guarded->conditions,
										  any_of(list_union(NIL, witnesses)));
			guarded->conditions_hold &= holds;
		}
	}
	if (list_length(ordinary) == list_length(guarded->predicate))
		return NULL;

	guarded->conditions = list_concat(guarded->conditions, ordinary);
	if (ordinary != NIL && !planner_proves(root, guarded, ordinary))
		guarded->conditions_hold = false;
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

	foreach_ptr(QbGuard, guard, guarded->unproven)
	{
		List *witnesses;

		statement_proves(rel, guard, &witnesses);
		if (witnesses == NIL)
			return false;
		predicate = lappend(predicate, any_of(witnesses));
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
	List *left_out = list_concat_copy(too_long, guarded->others);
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
						  const RangeTblEntry *rte)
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
		if (guarded->conditions_hold && guarded->unproven != NIL)
			add_paths_with_overflow(root, rel, guarded);
	return true;
}
