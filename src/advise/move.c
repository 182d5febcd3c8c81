/*
 * move.c
 *	  What one change to the chosen set is worth.
 *
 * Users feel ratios: taking a lookup from 10 ms to 0.1 ms is no less welcome
 * for a 10 s report standing next to it.  So a layout scores the logarithm of
 * each statement's speed-up, tilted towards those that take the most time, and
 * pays in the same coin for each index and its size.  Writes are a matter of
 * plain time: an index must save reads more than it costs them.
 */
#include "postgres.h"

#include <math.h>

#include "advise/candidate.h"
#include "advise/costing.h"
#include "advise/move.h"
#include "advise/proposal.h"
#include "base/compat.h"
#include "base/settings.h"

/* Typical of cached data: what a unit of planner cost takes. */
#define NOMINAL_MS_PER_COST 0.0025

/* Parsing, planning and the round trip, which no index shortens. */
#define CALL_OVERHEAD_MS 0.1

/* Beyond this ratio to the nominal time, the planner has misjudged a plan. */
#define MISJUDGED 20

#define INDEX_PRICE 0.15
#define WRITTEN_INDEX_PRICE 0.25
#define ORDERING_PRICE 0.6

/* What stands is cheaper than what must be built, so the layout stays put. */
#define EXISTING_DISCOUNT 0.5

/* Has one of its tables changed since the statement last ran? */
static bool
timing_is_stale(const QbQuery *query)
{
	foreach_ptr(QbAccess, access, query->accesses)
	{
		foreach_ptr(QbOptimization, record, access->table->records)
		{
			if (record->state == QB_STATE_ACTIVE &&
				record->state_since > query->statement->last_seen)
				return true;
		}
	}
	return false;
}

static void
calibrate(QbQuery *query)
{
	query->overhead = CALL_OVERHEAD_MS / NOMINAL_MS_PER_COST;
	query->ms_per_cost =
		query->statement->recent_ms / (query->start_cost + query->overhead);

	if (timing_is_stale(query))
		query->ms_per_cost = Min(query->ms_per_cost, NOMINAL_MS_PER_COST);
	else if (query->ms_per_cost > MISJUDGED * NOMINAL_MS_PER_COST)
	{
		query->overhead /= MISJUDGED / 2.0;
		query->ms_per_cost = query->statement->recent_ms /
							 (query->start_cost + query->overhead);
	}
}

void
qb_move_prepare(QbSearch *search)
{
	double log_sum = 0;
	int count = 0;

	foreach_ptr(QbQuery, query, search->model->queries)
	{
		query->costing = qb_costing_of(search->model, query);
		query->start_cost = query->costing->cost;
		calibrate(query);
		if (query->is_actionable)
		{
			log_sum += log(query->statement->total_ms + 1);
			count++;
		}
	}
	foreach_ptr(QbQuery, query, search->model->queries)
	{
		double share =
			(query->statement->total_ms + 1) / exp(log_sum / Max(count, 1));

		query->weight = Min(Max(pow(share, 0.25), 0.5), 2);
	}
}

double
qb_move_speedup(const QbQuery *query, double from, double to)
{
	return (from + query->overhead) / (to + query->overhead);
}

static int
index_count(const QbCandidate *candidate)
{
	if (QB_IS_ORDERING(candidate))
		return 0;
	return candidate->guards != NIL ? 2 : 1;
}

double
qb_move_price(const QbSearch *search, const QbCandidate *candidate)
{
	double space = search->price_per_byte * candidate->bytes;
	double price = candidate->write_ms > 0 ? WRITTEN_INDEX_PRICE : INDEX_PRICE;

	if (QB_IS_ORDERING(candidate))
		return ORDERING_PRICE;

	/* On a narrow table any index is large, and may still be the cure. */
	price +=
		Min(space, 1 + space / 4) + (index_count(candidate) - 1) * price / 2;
	return candidate->existing_id != 0 ? price * EXISTING_DISCOUNT : price;
}

static void
choose(List *candidates, bool is_chosen)
{
	foreach_ptr(QbCandidate, candidate, candidates)
	{
		candidate->is_chosen = is_chosen;
		if (QB_IS_ORDERING(candidate) && is_chosen)
			candidate->table->ordering = candidate;
		else if (candidate->table->ordering == candidate)
			candidate->table->ordering = NULL;
	}
}

static List *
affected_queries(const QbMove *move)
{
	List *queries = NIL;

	foreach_ptr(QbCandidate, candidate, move->added)
		queries = queries ? list_concat_unique_ptr(queries, candidate->queries)
						  : list_copy(candidate->queries);
	foreach_ptr(QbCandidate, candidate, move->removed)
		queries = list_concat_unique_ptr(queries, candidate->queries);
	return queries;
}

void
qb_move_weigh(QbSearch *search, QbMove *move)
{
	List *queries = affected_queries(move);
	List *unused = list_copy(move->added);

	*move = (QbMove){.added = move->added,
					 .removed = move->removed,
					 .best_speedup = 1,
					 .worst_speedup = 1};

	choose(move->removed, false);
	choose(move->added, true);
	foreach_ptr(QbQuery, query, queries)
	{
		const QbCosting *costing = qb_costing_of(search->model, query);
		double before = query->costing->cost;
		double speedup = qb_move_speedup(query, before, costing->cost);

		move->gain += query->weight * log(speedup);
		move->saved_ms += query->statement->calls * query->ms_per_cost *
						  (before - costing->cost);
		move->best_speedup = Max(move->best_speedup, speedup);
		move->worst_speedup = Min(move->worst_speedup, speedup);
		foreach_ptr(QbCandidate, used, costing->used)
			unused = list_delete_ptr(unused, used);
	}
	choose(move->added, false);
	choose(move->removed, true);

	move->is_idle = unused != NIL;
	move->net = move->gain;
	foreach_ptr(QbCandidate, candidate, move->added)
	{
		move->net -= qb_move_price(search, candidate);
		move->write_ms += candidate->write_ms;
	}
	foreach_ptr(QbCandidate, candidate, move->removed)
	{
		move->net += qb_move_price(search, candidate);
		move->write_ms -= candidate->write_ms;
	}
	list_free(queries);
	list_free(unused);
}

/* An index that stands frees no room until its successor has proved itself. */
static double
added_bytes(const QbMove *move)
{
	double bytes = 0;

	foreach_ptr(QbCandidate, candidate, move->added)
		bytes += candidate->existing_id == 0 ? candidate->bytes : 0;
	foreach_ptr(QbCandidate, candidate, move->removed)
		bytes -= candidate->existing_id == 0 ? candidate->bytes : 0;
	return bytes;
}

static bool
overfills_table(const QbMove *move, const QbTable *table)
{
	int count = 0;

	foreach_ptr(QbCandidate, candidate, table->candidates)
	{
		if (candidate->is_chosen ? !list_member_ptr(move->removed, candidate)
								 : list_member_ptr(move->added, candidate))
			count += index_count(candidate);
	}
	return count > qb_max_indexes_per_table;
}

/* The rule that forbids the move, or NULL. */
static const char *
find_veto(QbSearch *search, const QbMove *move)
{
	bool ends_hot_updates = false;

	foreach_ptr(QbCandidate, candidate, move->added)
	{
		if (qb_proposal_is_barred(candidate))
			return "the best change for it is banned or was reverted";
		if (!QB_IS_ORDERING(candidate) &&
			overfills_table(move, candidate->table))
			return psprintf(
				"another index would exceed max_indexes_per_table (%d)",
				qb_max_indexes_per_table);
		ends_hot_updates |= candidate->ends_hot_updates;
	}

	if (move->write_ms > 0 && move->write_ms > move->saved_ms)
		return psprintf(
			"an index would %s: it would have cost writes about %.0f ms, and saved reads %.0f ms",
			ends_hot_updates ? "end the table's HOT updates"
							 : "slow writes more than it speeds reads",
			move->write_ms, move->saved_ms);

	if (added_bytes(move) > Max(search->free_bytes, 0))
	{
		search->budget_binds = true;
		return psprintf(
			"an index of about %.0f MB would exceed storage_budget",
			ceil(added_bytes(move) / (1024 * 1024)));
	}
	return NULL;
}

/* A trial will ask for min_gain of whatever is not merely a refinement. */
static bool
gains_too_little(const QbMove *move)
{
	bool refines = move->removed != NIL;

	foreach_ptr(QbCandidate, candidate, move->removed)
		refines &= candidate->existing_id == 0;
	return move->added != NIL && !refines &&
		   1 - 1 / move->best_speedup < qb_min_gain;
}

bool
qb_move_is_good(QbSearch *search, const QbMove *move)
{
	const char *veto;

	/* A margin, so that rounding cannot send the search in circles. */
	if (move->net < 0.005 || move->is_idle || gains_too_little(move))
		return false;
	if ((veto = find_veto(search, move)) == NULL)
		return true;

	foreach_ptr(QbCandidate, candidate, move->added)
	{
		foreach_ptr(QbQuery, query, candidate->origins)
		{
			if (move->removed == NIL && move->gain > query->declined_gain)
			{
				query->declined = veto;
				query->declined_gain = move->gain;
			}
		}
	}
	return false;
}

void
qb_move_make(QbSearch *search, const QbMove *move)
{
	choose(move->removed, false);
	choose(move->added, true);
	search->free_bytes -= added_bytes(move);

	foreach_ptr(QbQuery, query, affected_queries(move))
	{
		const QbCosting *costing = qb_costing_of(search->model, query);

		/* What was turned down before may no longer be wanted. */
		if (log(qb_move_speedup(query, query->costing->cost, costing->cost)) >
			query->declined_gain / 2)
		{
			query->declined = NULL;
			query->declined_gain = 0;
		}
		query->costing = costing;
	}
}

double
qb_move_total_gain(const QbSearch *search)
{
	double gain = 0;

	foreach_ptr(QbQuery, query, search->model->queries)
		gain += query->weight * log(qb_move_speedup(query, query->start_cost,
													query->costing->cost));
	return gain;
}

double
qb_move_total_net(const QbSearch *search)
{
	double net = qb_move_total_gain(search);

	foreach_ptr(QbCandidate, candidate, search->model->candidates)
	{
		if (candidate->is_chosen)
			net -= qb_move_price(search, candidate);
	}
	return net;
}
