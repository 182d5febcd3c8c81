/*
 * candidate.c
 *	  Collecting candidates, and relating them to statements and each other.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"

#include "advise/candidate.h"
#include "advise/fingerprint.h"
#include "advise/memo.h"
#include "advise/predicate.h"
#include "advise/sample.h"
#include "advise/upkeep.h"
#include "base/compat.h"

/* Hypothetical indexes count down from here. */
#define FIRST_FAKE_OID OID_MAX

static const QbMethod *const methods[] = {&qb_method_btree, &qb_method_hash,
										  &qb_method_brin, &qb_method_gin,
										  &qb_method_ordering};

const QbMethod *
qb_candidate_method_for(Oid am)
{
	for (size_t i = 0; i < lengthof(methods); i++)
	{
		if (methods[i]->am == am)
			return methods[i];
	}
	return NULL;
}

QbCandidate *
qb_candidate_create(const QbMethod *method, List *columns)
{
	QbCandidate *candidate = palloc0(sizeof(QbCandidate));

	candidate->method = method;
	candidate->columns = columns;
	candidate->table = QB_LEADING(candidate)->key->table;
	candidate->row_share = 1;
	candidate->entries_per_row = 1;
	return candidate;
}

bool
qb_candidate_has_key(List *columns, const QbKey *key)
{
	foreach_ptr(QbColumn, column, columns)
	{
		if (column->key == key)
			return true;
	}
	return false;
}

static bool
same_family(Oid opclass, Oid other)
{
	return opclass == other ||
		   get_opclass_family(opclass) == get_opclass_family(other);
}

bool
qb_candidate_is_prefix(List *columns, List *of)
{
	bool backwards = false;

	if (list_length(columns) > list_length(of))
		return false;

	for (int i = 0; i < list_length(columns); i++)
	{
		const QbColumn *a = list_nth(columns, i);
		const QbColumn *b = list_nth(of, i);

		if (i == 0)
			backwards = a->descending != b->descending;
		if (a->key != b->key || a->collation != b->collation ||
			(a->descending != b->descending) != backwards ||
			(a->nulls_first != b->nulls_first) != backwards ||
			!same_family(a->opclass, b->opclass))
			return false;
	}
	return true;
}

Bitmapset *
qb_candidate_stored_columns(const QbCandidate *candidate)
{
	Bitmapset *stored = NULL;

	if (candidate->method != &qb_method_btree)
		return NULL;
	foreach_ptr(QbColumn, column, candidate->columns)
		stored = bms_add_member(stored, column->key->attnum);
	foreach_ptr(QbKey, key, candidate->included)
		stored = bms_add_member(stored, key->attnum);
	return bms_del_member(stored, 0);
}

Bitmapset *
qb_candidate_needed_columns(const QbAccess *access, List *predicate)
{
	Bitmapset *needed = bms_copy(access->returned);

	foreach_ptr(QbCondition, condition, access->conditions)
	{
		if (condition->clause != NULL &&
			!list_member(predicate, condition->clause))
			needed = bms_add_members(needed,
									 qb_model_columns_of(condition->clause));
	}
	return needed;
}

static bool
same_predicate(List *a, List *b)
{
	return list_length(a) == list_length(b) && list_difference(a, b) == NIL;
}

/* Can index answer everything that candidate can, from as few entries? */
static bool
subsumes(const QbCandidate *index, const QbCandidate *candidate)
{
	return index->method == candidate->method &&
		   qb_candidate_is_prefix(candidate->columns, index->columns) &&
		   same_predicate(index->predicate, candidate->predicate) &&
		   bms_is_subset(qb_candidate_stored_columns(candidate),
						 qb_candidate_stored_columns(index));
}

void
qb_candidate_enlist(QbModel *model, QbCandidate *candidate)
{
	QbTable *table = candidate->table;

	candidate->fingerprint = qb_fingerprint_candidate(candidate);
	candidate->fake_oid = FIRST_FAKE_OID - list_length(model->candidates);
	model->candidates = lappend(model->candidates, candidate);
	table->candidates = lappend(table->candidates, candidate);
}

QbCandidate *
qb_candidate_by_fake_oid(const QbModel *model, Oid oid)
{
	Oid number = FIRST_FAKE_OID - oid;

	return number < (Oid) list_length(model->candidates)
			   ? list_nth(model->candidates, (int) number)
			   : NULL;
}

/* The second index of a length-guarded pair. */
static QbCandidate *
overflow_for(const QbCandidate *candidate)
{
	QbCandidate *overflow;
	List *columns = NIL;
	Bitmapset *guarded = qb_model_columns_of((Node *) candidate->guards);

	foreach_ptr(QbColumn, column, candidate->columns)
	{
		if (bms_overlap(column->key->columns, guarded))
			break;
		columns = lappend(columns, column);
	}
	if (columns == NIL)
	{
		Node *length = get_leftop(linitial(candidate->guards));

		columns = list_make1(
			qb_model_column(qb_model_key(candidate->table, length)));
	}

	overflow = qb_candidate_create(candidate->method, columns);
	overflow->predicate =
		lappend(list_copy(candidate->predicate),
				negate_clause((Node *) make_ands_explicit(candidate->guards)));
	overflow->fake_oid = candidate->fake_oid;
	overflow->bytes = BLCKSZ;
	overflow->row_share = 0;
	return overflow;
}

static void
find_size(QbCandidate *candidate)
{
	QbFact size;

	if (qb_memo_recall(candidate->table, QB_TOPIC_SIZE, candidate->fingerprint,
					   &size))
	{
		candidate->bytes = size.figures[0];
		candidate->row_share = size.figures[1];
		candidate->entries_per_row = size.figures[2];
		return;
	}
	candidate->method->size(candidate);
	qb_memo_note(candidate->table, QB_TOPIC_SIZE, candidate->fingerprint,
				 (QbFact){{candidate->bytes, candidate->row_share,
						   candidate->entries_per_row}});
}

QbCandidate *
qb_candidate_add(QbModel *model, QbCandidate *candidate)
{
	QbTable *table = candidate->table;

	foreach_ptr(QbCandidate, index, table->indexes)
	{
		if (subsumes(index, candidate))
			return NULL;
	}
	foreach_ptr(QbCandidate, known, table->candidates)
	{
		if (subsumes(known, candidate) && subsumes(candidate, known))
		{
			known->is_covering |= candidate->is_covering;
			return known;
		}
	}

	/* Sample now, not later in the planner's short-lived memory. */
	foreach_ptr(QbColumn, column, candidate->columns)
	{
		if (column->key->attnum == 0)
			qb_sample_key_distinct(column->key);
	}
	qb_candidate_enlist(model, candidate);
	find_size(candidate);
	qb_upkeep_charge(candidate);
	if (candidate->guards != NIL)
		candidate->overflow = overflow_for(candidate);
	return candidate;
}

void
qb_candidate_suggest_all(QbModel *model, QbQuery *query)
{
	foreach_ptr(QbAccess, access, query->accesses)
	{
		List *views = list_make1(access);

		/* An OR needs an index for each arm: offer each as an access. */
		foreach_ptr(List, arm, access->alternatives)
		{
			QbAccess *view = palloc0(sizeof(QbAccess));

			view->table = access->table;
			view->conditions = arm;
			view->needs_heap = true;
			views = lappend(views, view);
		}

		for (size_t i = 0; i < lengthof(methods); i++)
		{
			foreach_ptr(QbAccess, view, views)
			{
				foreach_ptr(QbCandidate, suggested, methods[i]->suggest(view))
				{
					QbCandidate *added = qb_candidate_add(model, suggested);

					if (added != NULL)
						added->origins =
							list_append_unique_ptr(added->origins, query);
				}
			}
		}
	}
}

static bool
constrains(List *conditions, const QbKey *key)
{
	foreach_ptr(QbCondition, condition, conditions)
	{
		if (condition->use != QB_USE_NONE && condition->column->key == key)
			return true;
	}
	return false;
}

static bool
could_serve(const QbCandidate *candidate, const QbAccess *access)
{
	const QbKey *leading = QB_LEADING(candidate)->key;
	List *clauses = NIL;

	if (candidate->predicate != NIL)
	{
		foreach_ptr(QbCondition, condition, access->conditions)
		{
			if (condition->clause != NULL)
				clauses = lappend(clauses, condition->clause);
		}
		return qb_predicate_follows(candidate->predicate, clauses);
	}

	foreach_ptr(List, arm, access->alternatives)
	{
		if (constrains(arm, leading))
			return true;
	}
	return constrains(access->conditions, leading) ||
		   (access->order != NIL &&
			((QbColumn *) linitial(access->order))->key == leading) ||
		   (!access->needs_heap && candidate->is_covering &&
			bms_is_subset(qb_candidate_needed_columns(access, NIL),
						  qb_candidate_stored_columns(candidate)));
}

void
qb_candidate_link(QbCandidate *candidate)
{
	foreach_ptr(QbQuery, query, candidate->table->queries)
	{
		foreach_ptr(QbAccess, access, query->accesses)
		{
			if (access->table == candidate->table &&
				(QB_IS_ORDERING(candidate) || candidate->existing_id != 0 ||
				 could_serve(candidate, access)))
			{
				query->relevant = lappend(query->relevant, candidate);
				candidate->queries = lappend(candidate->queries, query);
				break;
			}
		}
	}
}
