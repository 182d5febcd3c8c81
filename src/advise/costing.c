/*
 * costing.c
 *	  A statement's cost under the chosen candidates, planned only once.
 *
 * An answer is sought among this search's costings, then in the memo, and only
 * then from the planner.
 */
#include "postgres.h"

#include <float.h>

#include "advise/costing.h"
#include "advise/fingerprint.h"
#include "advise/memo.h"
#include "base/compat.h"
#include "workload/shape.h"

/* The memo has a bit, in a double, for each that says whether it is used. */
#define MAX_MEMO_CANDIDATES DBL_MANT_DIG

/*
 * An earlier costing still holds if nothing has been added since, and what has
 * been taken away played no part in it.
 */
static bool
still_holds(const QbCosting *costing, List *supposed)
{
	if (list_length(supposed) > list_length(costing->supposed))
		return false;
	foreach_ptr(QbCandidate, candidate, costing->used)
	{
		if (!candidate->is_chosen)
			return false;
	}
	foreach_ptr(QbCandidate, candidate, supposed)
	{
		if (!list_member_ptr(costing->supposed, candidate))
			return false;
	}
	return true;
}

static const QbTable *
memo_table(const QbQuery *query)
{
	return ((QbAccess *) linitial(query->accesses))->table;
}

static bool
fits_memo(const QbQuery *query, const QbCosting *costing)
{
	return query->fingerprint != 0 &&
		   list_length(costing->supposed) <= MAX_MEMO_CANDIDATES;
}

static uint64
subject_of(const QbQuery *query, const QbCosting *costing)
{
	uint64 subject = query->fingerprint;

	foreach_ptr(QbCandidate, candidate, costing->supposed)
		subject += candidate->fingerprint;
	return subject;
}

/* Its bit does not depend on the order in which candidates were suggested. */
static uint64
bit_of(const QbCandidate *candidate, List *supposed)
{
	int rank = 0;

	foreach_ptr(QbCandidate, other, supposed)
		rank += other->fingerprint < candidate->fingerprint;
	return UINT64CONST(1) << rank;
}

static bool
recall(const QbQuery *query, QbCosting *costing)
{
	QbFact fact;

	if (!fits_memo(query, costing) ||
		!qb_memo_recall(memo_table(query), QB_TOPIC_COSTING,
						subject_of(query, costing), &fact))
		return false;

	costing->cost = fact.figures[0];
	costing->used = NIL;
	foreach_ptr(QbCandidate, candidate, costing->supposed)
	{
		if ((uint64) fact.figures[1] & bit_of(candidate, costing->supposed))
			costing->used = lappend(costing->used, candidate);
	}
	return true;
}

static void
note(const QbQuery *query, const QbCosting *costing)
{
	uint64 used = 0;

	if (!fits_memo(query, costing) || costing->has_failed)
		return;
	foreach_ptr(QbCandidate, candidate, costing->used)
	{
		if (!list_member_ptr(costing->supposed, candidate))
			return;
		used |= bit_of(candidate, costing->supposed);
	}
	qb_memo_note(memo_table(query), QB_TOPIC_COSTING,
				 subject_of(query, costing),
				 (QbFact){{costing->cost, (double) used}});
}

/*
 * The present cost is part of the query's fingerprint, so it is always
 * planned.  The memo's figure then takes its place, to match the others.
 */
static void
find_first(const QbModel *model, QbQuery *query, QbCosting *costing)
{
	qb_whatif_plan(model, query, costing);

	/* Constants that are to stay off the disk could be guessed from a hash. */
	if (model->memo != NULL && !query->statement->keep_private)
		query->fingerprint =
			qb_shape_mix(qb_fingerprint_query(query, costing->cost),
						 model->settings_fingerprint);
	if (!recall(query, costing))
		note(query, costing);
}

const QbCosting *
qb_costing_of(const QbModel *model, QbQuery *query)
{
	List *supposed = NIL;
	QbCosting *costing;

	foreach_ptr(QbCandidate, candidate, query->relevant)
	{
		if (candidate->is_chosen)
			supposed = lappend(supposed, candidate);
	}
	foreach_ptr(QbCosting, known, query->costings)
	{
		if (still_holds(known, supposed))
		{
			list_free(supposed);
			return known;
		}
	}

	costing = palloc0(sizeof(QbCosting));
	costing->supposed = supposed;
	if (query->costings == NIL)
		find_first(model, query, costing);
	else if (!recall(query, costing))
	{
		qb_whatif_plan(model, query, costing);
		note(query, costing);
	}
	query->costings = lappend(query->costings, costing);
	return costing;
}
