/*
 * whatif.c
 *	  What the planner makes of a statement, supposing the chosen candidates.
 *
 * A hypothetical index is just an entry in the planner's list for a table.
 * Its access method costs it as it would a real one, except for BRIN, which
 * the planner misjudges, and for an order that the table is not yet in.
 */
#include "postgres.h"

#include <math.h>

#include "access/amapi.h"
#include "catalog/pg_am.h"
#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "utils/index_selfuncs.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/selfuncs.h"

#include "advise/candidate.h"
#include "advise/estimates.h"
#include "advise/sample.h"
#include "advise/scatter.h"
#include "advise/whatif.h"
#include "base/compat.h"
#include "registry/mark.h"

/* Entries in an inner page of a btree, near enough for its height. */
#define BTREE_FANOUT 250.0

/* What btcostestimate() takes off the correlation of a first column. */
#define MULTICOLUMN_DISCOUNT 0.75

/* Turning to another cached page takes about as long as this many rows. */
#define PAGE_SWITCH_COST 15

/* Under an ordering, BRIN works on keys that are packed this tightly. */
#define BRIN_DENSITY 0.9

/* The model being planned for; cost estimators take no argument of ours. */
static const QbModel *planned_model;

static const QbLeaf *
leaf_of(PlannerInfo *root, const RelOptInfo *rel)
{
	return qb_model_find_leaf(planned_model,
							  root->simple_rte_array[rel->relid]->relid);
}

static const QbCandidate *
ordering_of(const QbLeaf *leaf)
{
	return leaf->is_orderable ? leaf->table->ordering : NULL;
}

/* The candidate that an index stands for, if it is hypothetical or ours. */
static QbCandidate *
candidate_behind(Oid index)
{
	QbCandidate *hypothetical = qb_candidate_by_fake_oid(planned_model, index);
	const QbMark *mark;
	const QbLeaf *leaf;

	if (hypothetical != NULL ||
		(mark = qb_mark_read(RelationRelationId, index)) == NULL ||
		(leaf = qb_model_find_leaf(planned_model, mark->leaf)) == NULL)
		return hypothetical;

	foreach_ptr(QbCandidate, existing, leaf->table->indexes)
	{
		if (existing->existing_id == mark->id)
			return existing;
	}
	return NULL;
}

/* The index's first column, if it is a plain one that we have sampled. */
static QbKey *
leading_key(const QbLeaf *leaf, const IndexOptInfo *index)
{
	foreach_ptr(QbKey, key, leaf->table->keys)
	{
		if (key->attnum > 0 && OidIsValid(key->btree_opclass) &&
			leaf->attnums[key->attnum] == index->indexkeys[0] &&
			bms_is_member(key->attnum, leaf->table->columns_read))
			return key;
	}
	return NULL;
}

/*
 * The planner charges for reading a page, but not for coming back to it.  That
 * is what an index scan pays when an ordering breaks up the order it followed.
 */
static Cost
added_page_switches(const IndexPath *path, QbKey *key,
					const QbCandidate *ordering, double selectivity)
{
	double lost_density = qb_scatter_density(key, NULL, 0) -
						  qb_scatter_density(key, ordering, 0);

	if (path->path.pathtype == T_IndexOnlyScan || lost_density <= 0)
		return 0;
	return selectivity * path->indexinfo->rel->tuples * lost_density *
		   PAGE_SWITCH_COST * cpu_tuple_cost;
}

/*
 * The planner charges for heap pages between the cases of scattered and packed
 * rows, by the square of the correlation.  Under an ordering, give it the
 * one that yields the pages which the sample predicts.
 */
static void
cost_btree(PlannerInfo *root, IndexPath *path, double loop_count,
		   Cost *startup_cost, Cost *total_cost, Selectivity *selectivity,
		   double *correlation, double *pages)
{
	const QbLeaf *leaf = leaf_of(root, path->indexinfo->rel);
	QbKey *key;
	double share;
	double scattered;
	double predicted;

	btcostestimate(root, path, loop_count, startup_cost, total_cost,
				   selectivity, correlation, pages);

	/* Rows lie no further apart for the index having more columns. */
	if (ordering_of(leaf) == NULL)
	{
		if (path->indexinfo->nkeycolumns > 1)
			*correlation /= MULTICOLUMN_DISCOUNT;
		return;
	}

	*correlation = 0;
	if ((key = leading_key(leaf, path->indexinfo)) == NULL)
		return;

	*total_cost +=
		added_page_switches(path, key, ordering_of(leaf), *selectivity);

	share = Min(Max(*selectivity, 1e-9), 0.5);
	scattered = qb_scatter_page_share(leaf->table, share, share);
	predicted = qb_scatter_page_share(
		leaf->table, share, qb_scatter_density(key, ordering_of(leaf), share));
	if (scattered > share)
		*correlation = sqrt(
			Min(Max((scattered - predicted) / (scattered - share), 0), 1));
}

/*
 * The planner takes the rows that a bitmap finds to be on a page each, which
 * would hide all that BRIN is good for.  So we report as many rows as there
 * are pages to read, and charge here for the rest.
 */
static void
cost_brin(PlannerInfo *root, IndexPath *path, double loop_count,
		  Cost *startup_cost, Cost *total_cost, Selectivity *selectivity,
		  double *correlation, double *pages)
{
	const IndexOptInfo *index = path->indexinfo;
	const RelOptInfo *rel = index->rel;
	const QbCandidate *brin = candidate_behind(index->indexoid);
	const QbLeaf *leaf = leaf_of(root, rel);
	const QbCandidate *ordering = ordering_of(leaf);
	QbKey *key = leading_key(leaf, index);
	double heap_pages = Max(rel->pages, 1);
	double share = clauselist_selectivity(
		root, get_quals_from_indexclauses(path->indexclauses),
		(int) rel->relid, JOIN_INNER, NULL);
	bool is_packed =
		key != NULL &&
		(ordering ? qb_scatter_density(key, ordering, share) >= BRIN_DENSITY
				  : qb_scatter_follows_order(leaf, key));

	share = is_packed ? Min(share + brin->pages_per_range / heap_pages, 1) : 1;

	*pages = index->pages;
	*correlation = 0;
	*selectivity = Min(share * heap_pages / Max(rel->tuples, 1), 1);
	*startup_cost = index->pages * seq_page_cost +
					heap_pages / brin->pages_per_range * cpu_index_tuple_cost;
	*total_cost =
		*startup_cost + share * rel->tuples *
							(cpu_tuple_cost + rel->baserestrictcost.per_tuple);
}

static void
add_column(IndexOptInfo *index, const QbLeaf *leaf, const QbKey *key)
{
	int position = list_length(index->indextlist);
	Node *expression =
		qb_model_export(leaf, index->rel->relid, key->expression);

	index->indexkeys[position] = leaf->attnums[key->attnum];
	index->canreturn[position] = index->relam == BTREE_AM_OID;
	if (key->attnum == 0)
		index->indexprs = lappend(index->indexprs, expression);
	index->indextlist =
		lappend(index->indextlist,
				makeTargetEntry((Expr *) expression,
								(AttrNumber) (position + 1), NULL, false));
}

static void
describe_columns(IndexOptInfo *index, const QbLeaf *leaf,
				 const QbCandidate *candidate)
{
	int keys = list_length(candidate->columns);

	index->nkeycolumns = keys;
	index->ncolumns = keys + list_length(candidate->included);
	index->indexkeys = palloc(index->ncolumns * sizeof(int));
	index->canreturn = palloc(index->ncolumns * sizeof(bool));
	index->indexcollations = palloc(keys * sizeof(Oid));
	index->opfamily = palloc(keys * sizeof(Oid));
	index->opcintype = palloc(keys * sizeof(Oid));
	index->opclassoptions = palloc0(keys * sizeof(bytea *));
	index->reverse_sort = palloc(keys * sizeof(bool));
	index->nulls_first = palloc(keys * sizeof(bool));
	if (index->relam == BTREE_AM_OID)
		index->sortopfamily = index->opfamily;

	for (int i = 0; i < keys; i++)
	{
		const QbColumn *column = list_nth(candidate->columns, i);

		index->indexcollations[i] = column->collation;
		index->opfamily[i] = get_opclass_family(column->opclass);
		index->opcintype[i] = get_opclass_input_type(column->opclass);
		index->reverse_sort[i] = column->descending;
		index->nulls_first[i] = column->nulls_first;
		add_column(index, leaf, column->key);
	}
	foreach_ptr(QbKey, key, candidate->included)
		add_column(index, leaf, key);
}

static void
add_index(RelOptInfo *rel, const QbLeaf *leaf, const QbCandidate *candidate)
{
	const IndexAmRoutine *am =
		GetIndexAmRoutineByAmId(candidate->method->am, false);
	IndexOptInfo *index = makeNode(IndexOptInfo);
	double leaf_share = leaf->pages / leaf->table->pages;

	index->hypothetical = true;
	index->immediate = true;
	index->indexoid = candidate->fake_oid;
	index->relam = candidate->method->am;
	index->rel = rel;
	index->reltablespace = rel->reltablespace;
	index->pages = (BlockNumber) ceil(candidate->bytes * leaf_share / BLCKSZ);
	index->tuples = rint(rel->tuples * candidate->row_share);
	index->tree_height =
		(int) ceil(log(Max(index->pages, 1)) / log(BTREE_FANOUT));
	index->indpred = (List *) qb_model_export(
		leaf, rel->relid,
		(Node *) list_concat_copy(candidate->predicate, candidate->guards));
	describe_columns(index, leaf, candidate);

	index->amoptionalkey = am->amoptionalkey;
	index->amsearcharray = am->amsearcharray;
	index->amsearchnulls = am->amsearchnulls;
	index->amcanparallel = am->amcanparallel;
	index->amhasgettuple = am->amgettuple != NULL;
	index->amhasgetbitmap = am->amgetbitmap != NULL;
	index->amcanmarkpos = am->ammarkpos != NULL;
	index->amcostestimate = am->amcostestimate;

	rel->indexlist = lappend(rel->indexlist, index);
}

static void
suppose(PlannerInfo *root, Oid relid, RelOptInfo *rel, void *arg)
{
	const QbCosting *costing = arg;
	const QbLeaf *leaf = qb_model_find_leaf(planned_model, relid);

	if (leaf == NULL || root->simple_rte_array[rel->relid]->inh)
		return;

	foreach_ptr(QbCandidate, candidate, costing->supposed)
	{
		if (candidate->table != leaf->table || QB_IS_ORDERING(candidate) ||
			candidate->existing_id != 0)
			continue;
		add_index(rel, leaf, candidate);
		if (candidate->guards != NIL)
			add_index(rel, leaf, candidate->overflow);
	}

	foreach_node(IndexOptInfo, index, rel->indexlist)
	{
		if (index->relam == BTREE_AM_OID)
			index->amcostestimate = cost_btree;
		if (index->relam == BRIN_AM_OID &&
			candidate_behind(index->indexoid) != NULL)
			index->amcostestimate = cost_brin;
	}
}

static void
plan_exemplars(const QbQuery *query, QbCosting *costing)
{
	QbLayout layout = {.on_relation = suppose, .arg = costing};
	MemoryContext caller = CurrentMemoryContext;
	MemoryContext scratch = AllocSetContextCreate(
		caller, "query_booster what-if", ALLOCSET_DEFAULT_SIZES);

	foreach_ptr(QbCandidate, candidate, query->relevant)
	{
		if (candidate->existing_id != 0 && !candidate->is_chosen)
			layout.hidden = lappend_int(layout.hidden, candidate->existing_id);
	}

	foreach_ptr(QbReplay, replay, query->replays)
	{
		PlannedStmt *plan;

		CHECK_FOR_INTERRUPTS();
		MemoryContextSwitchTo(scratch);
		plan = qb_replay_plan(replay, &layout);
		costing->has_failed |= plan == NULL;
		costing->cost += (plan ? plan->planTree->total_cost : disable_cost) /
						 list_length(query->replays);

		foreach_oid(index, plan ? qb_replay_plan_indexes(plan) : NIL)
		{
			QbCandidate *used = candidate_behind(index);

			MemoryContextSwitchTo(caller);
			if (used != NULL)
				costing->used = list_append_unique_ptr(costing->used, used);
			MemoryContextSwitchTo(scratch);
		}
		MemoryContextSwitchTo(caller);
		MemoryContextReset(scratch);
	}
	MemoryContextDelete(scratch);

	foreach_ptr(QbCandidate, candidate, costing->supposed)
	{
		if (QB_IS_ORDERING(candidate))
			costing->used = lappend(costing->used, candidate);
	}
}

void
qb_whatif_plan(const QbModel *model, const QbQuery *query, QbCosting *costing)
{
	/* Planning is timed out, and must not have to wait for a sample. */
	foreach_ptr(QbCandidate, candidate, costing->supposed)
	{
		if (QB_IS_ORDERING(candidate))
			qb_sample_of(candidate->table);
	}

	planned_model = model;
	qb_estimates_begin(model, query);
	PG_TRY();
	{
		plan_exemplars(query, costing);
	}
	PG_FINALLY();
	{
		qb_estimates_end();
	}
	PG_END_TRY();
}
