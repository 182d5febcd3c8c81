/*
 * predicate.c
 *	  Which of a statement's constants may go into an index's definition.
 *
 * A predicate must hold for future calls.  So it takes only conditions that
 * have never varied, and in them only values that are common in a column with
 * few values.  Everyone can read it in the catalog, so it has a hash guard in
 * place of values that are not to be seen there already.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_statistic.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/array.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "advise/fit.h"
#include "advise/predicate.h"
#include "advise/predicate_hash.h"
#include "base/compat.h"
#include "steer/proof.h"

#define FEW_VALUES 50

/* It takes this many calls without a change to believe in a constant. */
#define CALLS_TO_TRUST 8

/*
 * A column with no more values is a status, which a statement seldom varies.
 */
#define STATUS_VALUES 4
#define CALLS_TO_TRUST_STATUS 3

/*
 * The constants that may be used: common ones of columns with so few values.
 */
typedef struct Allowance
{
	QbTable *table;
	int max_values;
} Allowance;

static bool
same_value(const QbKey *key, Datum common, Oid type, Datum value)
{
	TypeCacheEntry *cache =
		lookup_type_cache(key->type, TYPECACHE_BTREE_OPFAMILY);
	Oid equality;

	if (!OidIsValid(cache->btree_opf))
		return false;
	equality = get_opfamily_member(cache->btree_opf, cache->btree_opintype,
								   type, BTEqualStrategyNumber);
	if (!OidIsValid(equality) && type == getBaseType(key->type))
		equality =
			get_opfamily_member(cache->btree_opf, cache->btree_opintype,
								cache->btree_opintype, BTEqualStrategyNumber);
	return OidIsValid(equality) &&
		   DatumGetBool(OidFunctionCall2Coll(get_opcode(equality),
											 exprCollation(key->expression),
											 common, value));
}

static bool
is_common_in_leaf(const QbLeaf *leaf, const QbKey *key, int max_values,
				  Oid type, Datum value)
{
	HeapTuple statistics = SearchSysCache3(
		STATRELATTINH, ObjectIdGetDatum(leaf->relid),
		Int16GetDatum(leaf->attnums[key->attnum]), BoolGetDatum(false));
	AttStatsSlot common;
	float4 distinct;
	bool found = false;

	if (!HeapTupleIsValid(statistics))
		return false;

	/* A negative figure means that the count grows with the table. */
	distinct = ((Form_pg_statistic) GETSTRUCT(statistics))->stadistinct;
	if (distinct > 0 && distinct <= (float4) max_values &&
		get_attstatsslot(&common, statistics, STATISTIC_KIND_MCV, InvalidOid,
						 ATTSTATSSLOT_VALUES))
	{
		for (int i = 0; i < common.nvalues && !found; i++)
			found = same_value(key, common.values[i], type, value);
		free_attstatsslot(&common);
	}
	ReleaseSysCache(statistics);
	return found;
}

/* One partition may hold few values of a column that has many. */
static bool
is_common(const QbKey *key, int max_values, Oid type, Datum value)
{
	double pages = 0;

	foreach_ptr(QbLeaf, leaf, key->table->leaves)
	{
		if (is_common_in_leaf(leaf, key, max_values, type, value))
			pages += leaf->pages;
	}
	return pages > key->table->pages / 2;
}

static bool
all_common(const QbKey *key, int max_values, const Const *constant,
		   bool is_list)
{
	ArrayType *array;
	ArrayIterator iterator;
	Datum value;
	bool is_null;

	if (constant->constisnull)
		return false;
	if (!is_list)
		return is_common(key, max_values, constant->consttype,
						 constant->constvalue);

	array = DatumGetArrayTypeP(constant->constvalue);
	iterator = array_create_iterator(array, 0, NULL);
	while (array_iterate(iterator, &value, &is_null))
	{
		if (is_null || !is_common(key, max_values, ARR_ELEMTYPE(array), value))
			return false;
	}
	return true;
}

static bool
has_constant(Node *node, void *arg)
{
	if (node == NULL)
		return false;
	return IsA(node, Const) || expression_tree_walker(node, has_constant, arg);
}

/* Does the clause do more than compare columns with their common values? */
static bool
has_rare_constants(Node *node, void *arg)
{
	const Allowance *allowance = arg;
	QbTable *table = allowance->table;
	bool is_list = IsA(node, ScalarArrayOpExpr);
	List *operands;
	Node *constant;
	QbKey *key;

	if (!has_constant(node, NULL))
		return false;
	if (IsA(node, BoolExpr))
		return expression_tree_walker(node, has_rare_constants, arg);
	if (table->has_row_security || !(is_list || is_opclause(node)))
		return true;

	operands =
		is_list ? ((ScalarArrayOpExpr *) node)->args : ((OpExpr *) node)->args;
	if (list_length(operands) != 2)
		return true;
	constant = lsecond(operands);
	key = qb_model_key(table, linitial(operands));
	if (!is_list && !IsA(constant, Const))
	{
		constant = linitial(operands);
		key = qb_model_key(table, lsecond(operands));
	}
	return !IsA(constant, Const) || key->attnum <= 0 ||
		   !all_common(key, allowance->max_values, (Const *) constant,
					   is_list);
}

static bool
mentions_key(List *conditions, const QbKey *key)
{
	foreach_ptr(QbCondition, condition, conditions)
	{
		if (condition->column != NULL && condition->column->key == key)
			return true;
	}
	return false;
}

/* Does the exemplar with these accesses have this clause, or else this key? */
static bool
exemplar_has(List *accesses, const QbTable *table, const Node *clause,
			 const QbKey *key)
{
	foreach_ptr(QbAccess, access, accesses)
	{
		if (access->table != table)
			continue;
		if (clause == NULL && mentions_key(access->conditions, key))
			return true;
		foreach_ptr(List, arm, clause == NULL ? access->alternatives : NIL)
		{
			if (mentions_key(arm, key))
				return true;
		}
		foreach_ptr(QbCondition, condition, access->conditions)
		{
			if (clause != NULL && equal(condition->clause, clause))
				return true;
		}
	}
	return false;
}

static bool
all_have(List *other_accesses, const QbTable *table, const Node *clause,
		 const QbKey *key)
{
	foreach_ptr(List, accesses, other_accesses)
	{
		if (!exemplar_has(accesses, table, clause, key))
			return false;
	}
	return true;
}

/* An expression whose constants vary is one that no index could match. */
static void
disarm_varying_keys(List *conditions, List *other_accesses)
{
	foreach_ptr(QbCondition, condition, conditions)
	{
		const QbKey *key = condition->column ? condition->column->key : NULL;

		if (key != NULL && has_constant(key->expression, NULL) &&
			!all_have(other_accesses, key->table, NULL, key))
			condition->use = QB_USE_NONE;
	}
}

/*
 * If not even a looked-up key has varied, we have seen one call repeated, and
 * that says nothing about the other constants.
 */
static bool
is_one_call_repeated(const QbQuery *query, List *other_accesses)
{
	foreach_ptr(QbAccess, access,
				other_accesses == NIL ? query->accesses : NIL)
	{
		foreach_ptr(QbCondition, condition, access->conditions)
		{
			if (condition->use == QB_USE_POINT && condition->clause != NULL &&
				has_rare_constants(condition->clause,
								   &(Allowance){access->table, FEW_VALUES}))
				return true;
		}
	}
	return false;
}

void
qb_predicate_find_fixed(QbQuery *query, List *other_accesses)
{
	int max_values = 0;

	if (query->statement->calls >= CALLS_TO_TRUST &&
		!is_one_call_repeated(query, other_accesses))
		max_values = FEW_VALUES;
	else if (query->statement->calls >= CALLS_TO_TRUST_STATUS)
		max_values = STATUS_VALUES;

	foreach_ptr(QbAccess, access, query->accesses)
	{
		disarm_varying_keys(access->conditions, other_accesses);
		foreach_ptr(List, arm, access->alternatives)
			disarm_varying_keys(arm, other_accesses);

		foreach_ptr(QbCondition, condition, access->conditions)
		{
			Node *clause = condition->clause;

			if (clause == NULL || qb_model_columns_of(clause) == NULL ||
				!qb_fit_expression_is_safe(clause) ||
				!all_have(other_accesses, access->table, clause, NULL) ||
				has_rare_constants(clause,
								   &(Allowance){access->table, max_values}))
				continue;
			condition->fixed =
				qb_fit_predicate_shows_values(access->table->relid, clause)
					? qb_predicate_hash_guard(access->table, clause)
					: clause;
		}
	}
}

bool
qb_predicate_follows(List *predicate, List *clauses)
{
	foreach_ptr(Node, condition, predicate)
	{
		const QbGuard *guard = qb_proof_parse_guard(condition);
		List *witnesses = NIL;

		if (guard != NULL
				? !qb_proof_follows(guard, (Node *) make_andclause(clauses),
									&witnesses)
				: !predicate_implied_by(list_make1(condition), clauses, false))
			return false;
	}
	return true;
}
