/*
 * choose.c
 *	  Choosing the set of candidates for a group of related tables.
 *
 * A local search: add what pays best until nothing does, exchange each chosen
 * index for its variants and merges, drop what no longer pays, and repeat.
 * Then each plausible ordering is supposed in turn and the table's indexes are
 * chosen afresh under it, since an ordering changes which ones are needed.
 */
#include "postgres.h"

#include "lib/binaryheap.h"
#include "utils/timestamp.h"

#include "advise/candidate.h"
#include "advise/choose.h"
#include "advise/costing.h"
#include "advise/proposal.h"
#include "base/compat.h"
#include "base/settings.h"

#define MAX_ROUNDS 4
#define MAX_ORDERINGS_TRIED 3
#define MAX_PRICE_RISES 3

/* An ordering that gains less by itself is not worth a search of its own. */
#define PROMISING_GAIN 0.2

/* Estimates that differ by less than this ratio are taken as equal. */
#define NO_LOSS 0.95

static QbMove *
weighed_move(QbSearch *search, List *added, List *removed)
{
	QbMove *move = palloc0(sizeof(QbMove));

	move->added = added;
	move->removed = removed;
	qb_move_weigh(search, move);
	return move;
}

static List *
chosen_among(List *candidates)
{
	List *chosen = NIL;

	foreach_ptr(QbCandidate, candidate, candidates)
	{
		if (candidate->is_chosen)
			chosen = lappend(chosen, candidate);
	}
	return chosen;
}

static bool
is_on_offer(const QbCandidate *candidate)
{
	return !candidate->is_chosen && !QB_IS_ORDERING(candidate) &&
		   !(candidate->needs_ordering && candidate->table->ordering == NULL);
}

static bool
out_of_time(const QbSearch *search)
{
	return GetCurrentTimestamp() > search->deadline;
}

/*
 * Some indexes only help together, as on the arms of an OR or along a join.
 * Show the planner all that the query suggested, and see which it takes.
 */
static List *
team_for(QbSearch *search, QbQuery *query, bool with_covering)
{
	List *shown = NIL;
	List *used;

	foreach_ptr(QbCandidate, candidate, query->relevant)
	{
		if (is_on_offer(candidate) && !candidate->ends_hot_updates &&
			(with_covering || !candidate->is_covering) &&
			list_member_ptr(candidate->origins, query))
		{
			candidate->is_chosen = true;
			shown = lappend(shown, candidate);
		}
	}
	used = qb_costing_of(search->model, query)->used;
	foreach_ptr(QbCandidate, candidate, shown)
		candidate->is_chosen = false;
	return list_difference_ptr(used, chosen_among(used));
}

static List *
additions(QbSearch *search, List *tables)
{
	List *moves = NIL;

	foreach_ptr(QbTable, table, tables)
	{
		foreach_ptr(QbCandidate, candidate, table->candidates)
		{
			if (is_on_offer(candidate))
				moves = lappend(
					moves, weighed_move(search, list_make1(candidate), NIL));
		}
		foreach_ptr(QbQuery, query, table->queries)
		{
			for (int covering = 0; covering <= 1; covering++)
			{
				List *team = team_for(search, query, covering);

				if (list_length(team) > 1)
					moves = lappend(moves, weighed_move(search, team, NIL));
			}
		}
	}
	return moves;
}

/* Of equal moves the earlier wins, which is the one that the key rule gave. */
static int
compare_moves(Datum a, Datum b, void *arg)
{
	const QbMove *left = list_nth(arg, DatumGetInt32(a));
	const QbMove *right = list_nth(arg, DatumGetInt32(b));

	if (left->net != right->net)
		return left->net > right->net ? 1 : -1;
	return DatumGetInt32(b) - DatumGetInt32(a);
}

/*
 * A move is seldom worth more for another having been made.  So only the best
 * is weighed again, and made if it is still the best.
 */
static bool
add_greedily(QbSearch *search, List *tables)
{
	List *moves = additions(search, tables);
	binaryheap *queue =
		binaryheap_allocate(list_length(moves) + 1, compare_moves, moves);
	bool changed = false;

	for (int i = 0; i < list_length(moves); i++)
		binaryheap_add(queue, Int32GetDatum(i));

	while (!binaryheap_empty(queue))
	{
		Datum position = binaryheap_remove_first(queue);
		QbMove *move = list_nth(moves, DatumGetInt32(position));
		double promised = move->net;

		if (promised <= 0)
			break;
		move->added =
			list_difference_ptr(move->added, chosen_among(move->added));
		qb_move_weigh(search, move);
		if (move->net < promised)
			binaryheap_add(queue, position);
		else if (qb_move_is_good(search, move))
		{
			qb_move_make(search, move);
			changed = true;
		}
	}
	binaryheap_free(queue);
	return changed;
}

static bool
is_used_by_any(const QbCandidate *candidate, List *queries)
{
	foreach_ptr(QbQuery, query, queries)
	{
		if (list_member_ptr(query->costing->used, candidate))
			return true;
	}
	return false;
}

static void
keep_better(QbSearch *search, QbMove **best, QbCandidate *added, List *removed)
{
	QbMove *move;

	if (added == NULL || !is_on_offer(added))
		return;
	move = weighed_move(search, list_make1(added), removed);
	if ((*best == NULL || move->net > (*best)->net) &&
		qb_move_is_good(search, move))
		*best = move;
}

static QbCandidate *
merged(QbSearch *search, const QbCandidate *a, const QbCandidate *b)
{
	QbCandidate *merge = qb_candidate_merge(a, b);

	if (merge != NULL)
		merge = qb_candidate_add(search->model, merge);
	if (merge != NULL && merge->queries == NIL)
	{
		merge->is_merge = true;
		merge->origins = list_union_ptr(a->origins, b->origins);
		qb_candidate_link(merge);
	}
	return merge;
}

/* Replace one chosen index with a rival, or merge it with another. */
static bool
exchange(QbSearch *search, QbCandidate *chosen)
{
	List *alone = list_make1(chosen);
	QbMove *best = NULL;

	foreach_ptr(QbCandidate, other, list_copy(chosen->table->candidates))
	{
		bool is_twin = QB_LEADING(other)->key == QB_LEADING(chosen)->key;

		if (other == chosen || QB_IS_ORDERING(other) || out_of_time(search))
			continue;
		if (other->is_chosen)
		{
			List *both = list_make2(chosen, other);

			keep_better(search, &best, merged(search, chosen, other), both);
			continue;
		}
		if (is_twin || is_used_by_any(chosen, other->origins))
			keep_better(search, &best, other, alone);
		if (is_twin && other->is_covering && !other->is_merge &&
			!is_used_by_any(chosen, other->origins))
			keep_better(search, &best, merged(search, chosen, other), alone);
	}

	if (best != NULL)
		qb_move_make(search, best);
	return best != NULL;
}

/*
 * An index that stands is dropped here only when new ones take over its work.
 * Whether it is still wanted otherwise is for measurement to say.
 */
static bool
may_go(const QbCandidate *candidate, const QbMove *removal)
{
	if (candidate->existing_id == 0)
		return removal->net > 0 || -removal->saved_ms < -removal->write_ms ||
			   1 - removal->worst_speedup < qb_min_gain / 2;
	if (removal->worst_speedup < NO_LOSS)
		return false;

	foreach_ptr(QbQuery, query, candidate->queries)
	{
		const QbCosting *start = linitial(query->costings);

		if (list_member_ptr(start->used, candidate) &&
			query->costing->cost < start->cost * NO_LOSS)
			return true;
	}
	return false;
}

static bool
prune(QbSearch *search, QbCandidate *chosen)
{
	QbMove *removal = weighed_move(search, NIL, list_make1(chosen));

	if (!may_go(chosen, removal))
		return false;
	qb_move_make(search, removal);
	return true;
}

static void
improve(QbSearch *search, List *tables)
{
	bool changed = true;

	for (int round = 0; changed && round < MAX_ROUNDS; round++)
	{
		changed = (round == 0 || !out_of_time(search)) &&
				  add_greedily(search, tables);

		foreach_ptr(QbTable, table, tables)
		{
			foreach_ptr(QbCandidate, chosen, chosen_among(table->candidates))
			{
				if (chosen->is_chosen && !QB_IS_ORDERING(chosen))
					changed |=
						prune(search, chosen) || exchange(search, chosen);
			}
		}
	}
}

/* Go back to an earlier choice among these candidates. */
static void
restore(QbSearch *search, List *candidates, List *earlier)
{
	List *now = chosen_among(candidates);
	QbMove move = {.added = list_difference_ptr(earlier, now),
				   .removed = list_difference_ptr(now, earlier)};

	qb_move_make(search, &move);
}

/* The ordering with the btree that it favours, less the ones it makes idle. */
static double
ordering_promise(QbSearch *search, QbCandidate *ordering)
{
	List *added = list_make1(ordering);
	double needless = 0;

	foreach_ptr(QbCandidate, candidate, ordering->table->candidates)
	{
		if (QB_IS_ORDERING(candidate) ||
			QB_LEADING(candidate)->key != QB_LEADING(ordering)->key)
			continue;
		if (candidate->is_chosen)
			needless += search->price_per_byte * candidate->bytes / 2;
		else if (!candidate->is_covering && candidate->predicate == NIL &&
				 list_length(candidate->columns) == 1)
			added = lappend(added, candidate);
	}
	return weighed_move(search, added, NIL)->gain + needless;
}

static int
by_descending_net(const ListCell *a, const ListCell *b)
{
	double left = ((QbMove *) lfirst(a))->net;
	double right = ((QbMove *) lfirst(b))->net;

	return (left < right) - (left > right);
}

static List *
promising_orderings(QbSearch *search, QbTable *table)
{
	List *moves = NIL;

	foreach_ptr(QbCandidate, candidate, table->candidates)
	{
		QbMove *move;

		if (!QB_IS_ORDERING(candidate) || qb_proposal_is_barred(candidate))
			continue;
		move = palloc0(sizeof(QbMove));
		move->added = list_make1(candidate);
		move->net = ordering_promise(search, candidate);
		if (move->net >= PROMISING_GAIN)
			moves = lappend(moves, move);
	}
	list_sort(moves, by_descending_net);
	return list_truncate(moves, MAX_ORDERINGS_TRIED);
}

static bool
someone_loses(const QbTable *table)
{
	foreach_ptr(QbQuery, query, table->queries)
	{
		if (qb_move_speedup(query, query->start_cost, query->costing->cost) <
			1 - qb_min_gain)
			return true;
	}
	return false;
}

static void
choose_ordering(QbSearch *search, QbTable *table)
{
	List *unordered = chosen_among(table->candidates);
	List *best = unordered;
	double best_net = qb_move_total_net(search);

	foreach_ptr(QbMove, ordering, promising_orderings(search, table))
	{
		qb_move_make(search, ordering);
		improve(search, list_make1(table));
		if (qb_move_total_net(search) > best_net && !someone_loses(table))
		{
			best = chosen_among(table->candidates);
			best_net = qb_move_total_net(search);
		}
		restore(search, table->candidates, unordered);
	}
	restore(search, table->candidates, best);
}

/*
 * When the budget runs out, a few large indexes may have crowded out many
 * small ones.  Start again with space dearer, and keep what gains most.
 */
static void
choose_indexes(QbSearch *search)
{
	QbModel *model = search->model;
	List *start = chosen_among(model->candidates);
	double price_per_byte = search->price_per_byte;
	double best_gain = -1;
	List *best = start;

	for (int rises = 0; rises <= MAX_PRICE_RISES; rises++)
	{
		search->budget_binds = false;
		improve(search, model->tables);
		if (qb_move_total_gain(search) > best_gain)
		{
			best = chosen_among(model->candidates);
			best_gain = qb_move_total_gain(search);
		}
		if (!search->budget_binds)
			break;
		restore(search, model->candidates, start);
		search->price_per_byte *= 2;
	}
	restore(search, model->candidates, best);

	/* Spend what is left. */
	if (search->price_per_byte != price_per_byte)
	{
		search->price_per_byte = price_per_byte;
		add_greedily(search, model->tables);
	}
}

void
qb_choose_set(QbSearch *search)
{
	qb_move_prepare(search);
	choose_indexes(search);
	foreach_ptr(QbTable, table, search->model->tables)
		choose_ordering(search, table);
}
