/*
 * method_btree.c
 *	  Suggesting btrees: plain, covering, partial and on expressions.
 */
#include "postgres.h"

#include "catalog/pg_am.h"

#include "advise/btree_size.h"
#include "advise/candidate.h"
#include "advise/fingerprint.h"
#include "advise/fit.h"
#include "advise/memo.h"
#include "advise/sample.h"
#include "base/compat.h"
#include "base/settings.h"

/* A condition that keeps more of the table than this saves too little. */
#define MAX_USEFUL_SELECTIVITY 0.7

/* A covering index is not to become a second copy of the table. */
#define MAX_INCLUDED_COLUMNS 8
#define MAX_COVERING_SHARE 0.6
#define NARROW_ENTRY_BYTES 48

/* Variants are made for this many of the conditions of each kind. */
#define MAX_VARIANTS 3

/* An access's usable columns (QbColumn), less those that a predicate fixes. */
typedef struct Parts
{
	const QbAccess *access;
	List *predicate;
	List *points; /* by ascending cardinality */
	List *lists;
	List *ranges; /* sharpest first */
	List *joins;
	List *candidates; /* the result */
} Parts;

/* Add guards if the entries need them.  Returns false if none will do. */
static bool
make_safe(QbCandidate *candidate)
{
	List *expressions = NIL;

	foreach_ptr(QbColumn, column, candidate->columns)
		expressions = lappend(expressions, column->key->expression);
	foreach_ptr(QbKey, key, candidate->included)
		expressions = lappend(expressions, key->expression);
	return qb_fit_btree(expressions, candidate->predicate, &candidate->guards);
}

static bool
is_lean(const QbCandidate *candidate)
{
	QbTable *table = candidate->table;
	uint64 subject = qb_fingerprint_candidate(candidate);
	QbFact lean = {0};

	if (list_length(candidate->included) > MAX_INCLUDED_COLUMNS)
		return false;
	if (!qb_memo_recall(table, QB_TOPIC_LEAN, subject, &lean))
	{
		double row_bytes =
			table->pages * BLCKSZ / Max(qb_sample_of(table)->table_rows, 1);

		lean.figures[0] =
			qb_btree_size_entry(candidate) <=
			Max(MAX_COVERING_SHARE * row_bytes, NARROW_ENTRY_BYTES);
		qb_memo_note(table, QB_TOPIC_LEAN, subject, lean);
	}
	return lean.figures[0] > 0;
}

static QbCandidate *
make_btree(List *columns, List *included, List *predicate, bool is_covering)
{
	QbCandidate *candidate = qb_candidate_create(&qb_method_btree, columns);

	candidate->included = included;
	candidate->predicate = predicate;
	candidate->is_covering = is_covering;
	if (!make_safe(candidate) || (is_covering && !is_lean(candidate)))
		return NULL;
	return candidate;
}

static List *
keys_for(QbTable *table, const Bitmapset *columns)
{
	List *keys = NIL;
	int attnum = -1;

	while ((attnum = bms_next_member(columns, attnum)) > 0)
		keys = lappend(keys, qb_model_column_key(table, (AttrNumber) attnum));
	return keys;
}

static void
offer(Parts *parts, QbCandidate *candidate)
{
	if (candidate != NULL)
		parts->candidates = lappend(parts->candidates, candidate);
}

/*
 * Equal entries are stored once, but only in an index without INCLUDE.  So if
 * the extra columns have few values, they take less room as keys.
 */
static void
offer_as_keys(Parts *parts, List *columns, List *extra)
{
	double combinations = 1;

	columns = list_copy(columns);
	foreach_ptr(QbKey, key, extra)
	{
		if (!OidIsValid(key->btree_opclass))
			return;
		columns = lappend(columns, qb_model_column(key));
	}
	foreach_ptr(QbColumn, column, columns)
		combinations *= qb_sample_key_distinct(column->key);

	if (list_length(columns) <= qb_max_key_columns &&
		combinations < parts->access->table->rows)
		offer(parts, make_btree(columns, NIL, parts->predicate, true));
}

/* Offer the key made of these three lists, alone and covering the access. */
static void
offer_key(Parts *parts, List *first, List *second, List *third)
{
	const QbAccess *access = parts->access;
	List *columns = NIL;
	QbCandidate *plain;
	List *extra;

	foreach_ptr(QbColumn, column,
				list_concat(list_concat_copy(first, second), third))
	{
		if (list_length(columns) < qb_max_key_columns &&
			!qb_candidate_has_key(columns, column->key))
			columns = lappend(columns, column);
	}
	if (columns == NIL ||
		(plain = make_btree(columns, NIL, parts->predicate, false)) == NULL)
		return;
	offer(parts, plain);

	if (access->needs_heap)
		return;
	extra = keys_for(
		access->table,
		bms_difference(qb_candidate_needed_columns(access, parts->predicate),
					   qb_candidate_stored_columns(plain)));
	if (extra != NIL)
	{
		offer_as_keys(parts, columns, extra);
		offer(parts, make_btree(columns, extra, parts->predicate, true));
	}
}

static int
by_cardinality(const ListCell *a, const ListCell *b)
{
	double left = qb_sample_key_distinct(((QbColumn *) lfirst(a))->key);
	double right = qb_sample_key_distinct(((QbColumn *) lfirst(b))->key);

	return (left > right) - (left < right);
}

static int
by_selectivity(const ListCell *a, const ListCell *b)
{
	double left = ((QbCondition *) lfirst(a))->selectivity;
	double right = ((QbCondition *) lfirst(b))->selectivity;

	return (left > right) - (left < right);
}

static List *
columns_used_as(List *conditions, QbUse use, QbUse or_use)
{
	List *columns = NIL;

	foreach_ptr(QbCondition, condition, conditions)
	{
		if ((condition->use == use || condition->use == or_use) &&
			!qb_candidate_has_key(columns, condition->column->key))
			columns = lappend(columns, condition->column);
	}
	return columns;
}

static void
gather(Parts *parts)
{
	List *open = NIL;

	foreach_ptr(QbCondition, condition, parts->access->conditions)
	{
		if (!list_member(parts->predicate, condition->fixed))
			open = lappend(open, condition);
	}
	list_sort(open, by_selectivity);

	/* A condition that nearly every row meets is not worth a key column. */
	for (int i = list_length(open) - 1; i > 0; i--)
	{
		const QbCondition *condition = list_nth(open, i);

		if (condition->use == QB_USE_POINT &&
			condition->selectivity > MAX_USEFUL_SELECTIVITY)
			open = list_delete_nth_cell(open, i);
	}

	parts->points = columns_used_as(open, QB_USE_POINT, QB_USE_POINT);
	parts->lists = columns_used_as(open, QB_USE_LIST, QB_USE_LIST);
	parts->ranges = list_truncate(
		columns_used_as(open, QB_USE_RANGE, QB_USE_PREFIX), MAX_VARIANTS);
	parts->joins = list_truncate(
		columns_used_as(open, QB_USE_JOIN, QB_USE_JOIN), 2 * MAX_VARIANTS);

	/* If there are too many, the sharpest stay. */
	parts->points = list_truncate(parts->points, qb_max_key_columns);
	list_sort(parts->points, by_cardinality);
}

static List *
first_of(List *list)
{
	return list_truncate(list_copy(list), 1);
}

/*
 * Keys that begin with these columns, which the access compares for equality.
 */
static void
offer_endings(Parts *parts, List *equalities)
{
	if (parts->access->order != NIL)
		offer_key(parts, equalities, parts->access->order, NIL);
	foreach_ptr(QbColumn, range, parts->ranges)
		offer_key(parts, equalities, parts->lists, list_make1(range));
	offer_key(parts, equalities, parts->lists, NIL);
}

static void
offer_filter_keys(Parts *parts)
{
	List *points = parts->points;

	offer_endings(parts, points);

	/* Each column alone is smaller, and in front serves other statements. */
	for (int i = Max(list_length(points) - MAX_VARIANTS, 0);
		 list_length(points) > 1 && i < list_length(points); i++)
	{
		List *one = list_make1(list_nth(points, i));

		offer_key(parts, one, points, first_of(parts->ranges));
		offer_endings(parts, one);
	}
	foreach_ptr(
		QbColumn, column,
		list_concat(list_concat_copy(points, parts->lists), parts->ranges))
		offer_key(parts, list_make1(column), NIL, NIL);
	offer_key(parts, parts->access->order, NIL, NIL);

	/* A long sort key is mostly there to break ties. */
	offer_key(parts, points, first_of(parts->access->order), NIL);
}

static void
offer_join_keys(Parts *parts)
{
	List *equalities = list_concat_copy(parts->points, parts->lists);

	foreach_ptr(QbColumn, join, parts->joins)
	{
		List *one = list_make1(join);

		offer_key(parts, one, NIL, NIL);
		offer_key(parts, one, equalities, first_of(parts->ranges));
		offer_key(parts, one, parts->points, parts->access->order);
		offer_key(parts, parts->points, one, NIL);
		foreach_ptr(QbColumn, other,
					list_truncate(list_copy(parts->joins), MAX_VARIANTS))
			offer_key(parts, one, list_make1(other), NIL);
	}
}

static List *
suggest_under(const QbAccess *access, List *predicate)
{
	Parts parts = {.access = access, .predicate = predicate};

	gather(&parts);
	offer_filter_keys(&parts);
	offer_join_keys(&parts);

	/* The predicate may be all there is to search by; any key will then do. */
	if (predicate != NIL && parts.candidates == NIL)
	{
		List *keys =
			keys_for(access->table, qb_model_columns_of((Node *) predicate));

		if (!access->needs_heap)
			keys =
				list_concat(keys_for(access->table, access->returned), keys);
		foreach_ptr(QbKey, key, keys)
		{
			if (parts.candidates == NIL && OidIsValid(key->btree_opclass) &&
				(key->is_bounded || key == llast(keys)))
				offer_key(&parts, list_make1(qb_model_column(key)), NIL, NIL);
		}
	}
	return parts.candidates;
}

static List *
suggest_btrees(const QbAccess *access)
{
	List *candidates = suggest_under(access, NIL);
	List *fixed = NIL;

	foreach_ptr(QbCondition, condition, access->conditions)
	{
		if (condition->fixed != NULL &&
			condition->selectivity <= MAX_USEFUL_SELECTIVITY)
			fixed = list_append_unique(fixed, condition->fixed);
	}
	if (fixed != NIL)
		candidates = list_concat(candidates, suggest_under(access, fixed));

	/* Other statements may share one of the conditions. */
	for (int i = 0;
		 list_length(fixed) > 1 && i < list_length(fixed) && i < MAX_VARIANTS;
		 i++)
		candidates = list_concat(
			candidates, suggest_under(access, list_make1(list_nth(fixed, i))));
	return candidates;
}

/*
 * A column that is stored anyway costs nothing more as a key.  Returns the
 * longest key that some statement asked for and these columns can make.
 */
static List *
extend_key(List *columns, const Bitmapset *stored)
{
	const QbTable *table = ((QbColumn *) linitial(columns))->key->table;
	List *longest = columns;

	foreach_ptr(QbCandidate, other, table->candidates)
	{
		if (other->method == &qb_method_btree && !other->is_covering &&
			list_length(other->columns) > list_length(longest) &&
			qb_candidate_is_prefix(columns, other->columns) &&
			((QbColumn *) llast(other->columns))->key->attnum > 0 &&
			bms_is_subset(qb_candidate_stored_columns(other), stored))
			longest = other->columns;
	}
	return longest;
}

QbCandidate *
qb_candidate_merge(const QbCandidate *a, const QbCandidate *b)
{
	const QbCandidate *longer =
		list_length(b->columns) > list_length(a->columns) ? b : a;
	List *predicate = NIL;
	Bitmapset *wanted;
	QbCandidate keys_only = {.method = &qb_method_btree};

	if (a->method != &qb_method_btree || b->method != &qb_method_btree ||
		!qb_candidate_is_prefix(first_of(a->columns), b->columns))
		return NULL;

	wanted = bms_union(qb_candidate_stored_columns(a),
					   qb_candidate_stored_columns(b));

	/* A condition that only one has must be tested on the entries. */
	foreach_ptr(Node, condition, list_union(a->predicate, b->predicate))
	{
		if (list_member(a->predicate, condition) &&
			list_member(b->predicate, condition))
			predicate = lappend(predicate, condition);
		else
			wanted = bms_add_members(wanted, qb_model_columns_of(condition));
	}
	if (!bms_is_subset(wanted, a->table->columns_read))
		return NULL;

	keys_only.columns = extend_key(longer->columns, wanted);
	wanted = bms_del_members(wanted, qb_candidate_stored_columns(&keys_only));
	return make_btree(keys_only.columns, keys_for(a->table, wanted), predicate,
					  a->is_covering || b->is_covering ||
						  !bms_is_empty(wanted));
}

const QbMethod qb_method_btree = {.am = BTREE_AM_OID,
								  .kind = QB_KIND_BTREE,
								  .write_ms_per_entry = 0.004,
								  .build_ms_per_entry = 0.0004,
								  .suggest = suggest_btrees,
								  .size = qb_btree_size_index};
