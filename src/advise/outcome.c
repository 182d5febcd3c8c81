/*
 * outcome.c
 *	  Putting the result of a search into proposals and reasons.
 */
#include "postgres.h"

#include <math.h>

#include "commands/extension.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "advise/candidate.h"
#include "advise/outcome.h"
#include "advise/proposal.h"
#include "advise/verdict.h"
#include "advise/whatif.h"
#include "base/compat.h"
#include "base/settings.h"

/* Ours on the same table whose statements the candidate takes over. */
static List *
replaced_by(const QbCandidate *candidate)
{
	List *ids = NIL;

	foreach_ptr(QbQuery, query, candidate->queries)
	{
		const QbCosting *start = linitial(query->costings);

		foreach_ptr(QbCandidate, old, start->used)
		{
			if (!old->is_chosen && old->table == candidate->table &&
				list_member_ptr(query->costing->used, candidate))
				ids = list_append_unique_int(ids, old->existing_id);
		}
	}
	return ids;
}

static const char *
describe_use(const QbCandidate *candidate)
{
	if (QB_IS_ORDERING(candidate))
		return "puts rows that are read together on the same pages";
	if (candidate->method == &qb_method_brin)
		return "skips the pages that cannot hold the rows wanted";
	if (candidate->is_covering)
		return "finds and returns the rows wanted without visiting the table";
	return "finds the rows wanted without reading the others";
}

static QbOptimization *
propose(const QbCandidate *candidate)
{
	QbOptimization *proposal = qb_proposal_create(candidate);
	double before_ms = 0;
	double after_ms = 0;
	double calls = 0;

	foreach_ptr(QbQuery, query, candidate->queries)
	{
		double scale = query->statement->calls * query->ms_per_cost;

		if (!list_member_ptr(query->costing->used, candidate) ||
			query->costing->cost >= query->start_cost)
			continue;
		qb_shapes_add(&proposal->serves, query->statement->key.shape);
		before_ms += scale * (query->start_cost + query->overhead);
		after_ms += scale * (query->costing->cost + query->overhead);
		calls += query->statement->calls;
	}

	proposal->replaces = replaced_by(candidate);
	proposal->wasted_ms = before_ms - after_ms;
	proposal->estimated_speedup = after_ms > 0 ? before_ms / after_ms : 1;
	proposal->reason =
		psprintf("%s: estimated %.1f times faster for %d %s, over %.0f %s",
				 describe_use(candidate), proposal->estimated_speedup,
				 proposal->serves.count,
				 proposal->serves.count == 1 ? "statement" : "statements",
				 calls, rint(calls) == 1 ? "call" : "calls");
	return proposal;
}

static bool
wants_trigrams(const QbAccess *access)
{
	foreach_ptr(QbCondition, condition, access->conditions)
	{
		Oid function = condition->use == QB_USE_OPERATOR
						   ? get_opcode(condition->operator_oid)
						   : InvalidOid;

		if (function == F_TEXTLIKE || function == F_TEXTICLIKE ||
			function == F_TEXTREGEXEQ || function == F_TEXTICREGEXEQ)
			return !OidIsValid(get_extension_oid("pg_trgm", true));
	}
	return false;
}

static const char *
why_nothing_helps(const QbQuery *query)
{
	const QbAccess *largest = NULL;
	bool has_key = false;

	foreach_ptr(QbAccess, access, query->accesses)
	{
		if (wants_trigrams(access))
			return "a trigram index could serve its text search: run CREATE EXTENSION pg_trgm";
		foreach_ptr(QbCondition, condition, access->conditions)
			has_key |= condition->use != QB_USE_NONE;
		if (largest == NULL || access->table->pages > largest->table->pages)
			largest = access;
	}

	if (largest != NULL && largest->rows > largest->table->rows / 2)
		return psprintf(
			"not selective: it needs about %.0f%% of the table's rows, so a scan is the right plan",
			Min(100 * largest->rows / largest->table->rows, 100));
	if (!has_key)
		return "it has no condition that an index could safely serve";
	return psprintf(
		"no further index or ordering is estimated to gain min_gain (%g) and be worth its size",
		qb_min_gain);
}

void
qb_outcome_note(QbAdvice *advice, const QbStatement *statement,
				const char *text)
{
	MemoryContext caller =
		MemoryContextSwitchTo(GetMemoryChunkContext(advice));
	List *tables = NIL;

	foreach_ptr(QbPattern, pattern, statement->patterns)
	{
		QbNote *note;

		if (list_member_oid(tables, pattern->relid) ||
			!qb_verdict_is_actionable(statement, pattern, NULL))
			continue;
		tables = lappend_oid(tables, pattern->relid);

		note = palloc(sizeof(QbNote));
		note->shape = statement->key.shape;
		note->relid = pattern->relid;
		note->text = pstrdup(text);
		advice->notes = lappend(advice->notes, note);
	}
	MemoryContextSwitchTo(caller);
}

static int
by_descending_waste(const ListCell *a, const ListCell *b)
{
	double left = ((QbOptimization *) lfirst(a))->wasted_ms;
	double right = ((QbOptimization *) lfirst(b))->wasted_ms;

	return (left < right) - (left > right);
}

void
qb_outcome_report(QbSearch *search, QbAdvice *advice)
{
	MemoryContext caller;
	List *proposals = NIL;

	foreach_ptr(QbQuery, query, search->model->queries)
	{
		if (query->declined != NULL)
			qb_outcome_note(advice, query->statement, query->declined);
		else if (query->is_actionable && query->costing->used == NIL)
			qb_outcome_note(advice, query->statement,
							why_nothing_helps(query));
	}

	caller = MemoryContextSwitchTo(GetMemoryChunkContext(advice));
	foreach_ptr(QbCandidate, candidate, search->model->candidates)
	{
		if (candidate->is_chosen && candidate->existing_id == 0)
			proposals = lappend(proposals, propose(candidate));
	}
	list_sort(proposals, by_descending_waste);
	advice->proposals = list_concat(advice->proposals, proposals);
	MemoryContextSwitchTo(caller);
}
