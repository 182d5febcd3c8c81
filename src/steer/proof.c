/*
 * proof.c
 *	  Guards: the conditions of a predicate that only we can prove.
 *
 * A guard follows from a comparison of its value with constants that pass it.
 * The hash functions are those of hash indexes, so their results are part of
 * the format on disk and outlast pg_upgrade.  That is not so under a
 * nondeterministic collation, where they hash what ICU makes of the text.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "catalog/pg_collation.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/array.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "base/compat.h"
#include "steer/proof.h"

/* "value = constant" either way round, or "value = ANY (constants)". */
typedef struct Comparison
{
	Node *value;
	Oid operator;
	Oid collation;
	bool is_commuted;
	List *constants; /* a Datum in each, less the nulls */
} Comparison;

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

static bool
is_deterministic(Oid collation)
{
	return !OidIsValid(collation) || get_collation_isdeterministic(collation);
}

static List *
add_datum(List *list, Datum value)
{
	Datum *copy = palloc(sizeof(Datum));

	*copy = value;
	return lappend(list, copy);
}

/* This takes any operator for an equality. */
static bool
parse_comparison(Node *clause, Comparison *comparison)
{
	OpExpr *op = (OpExpr *) clause;
	ScalarArrayOpExpr *in = (ScalarArrayOpExpr *) clause;

	if (IsA(clause, OpExpr) && list_length(op->args) == 2)
	{
		bool is_commuted = IsA(linitial(op->args), Const);
		Node *constant = list_nth(op->args, is_commuted ? 0 : 1);

		if (!is_constant(constant))
			return false;
		*comparison = (Comparison){
			strip_relabeling(list_nth(op->args, is_commuted ? 1 : 0)),
			op->opno, op->inputcollid, is_commuted,
			add_datum(NIL, ((Const *) constant)->constvalue)};
		return true;
	}
	if (IsA(clause, ScalarArrayOpExpr) && in->useOr &&
		is_constant(lsecond(in->args)))
	{
		ArrayIterator elements = array_create_iterator(
			DatumGetArrayTypeP(lsecond_node(Const, in->args)->constvalue), 0,
			NULL);
		Datum element;
		bool is_null;

		*comparison = (Comparison){strip_relabeling(linitial(in->args)),
								   in->opno, in->inputcollid};
		while (array_iterate(elements, &element, &is_null))
			if (!is_null)
				comparison->constants =
					add_datum(comparison->constants, element);
		return true;
	}
	return false;
}

/* The x of "x operator n", where n is an integer, or NULL. */
static Node *
parse_operation(Node *node, Oid function, int32 *n)
{
	OpExpr *op = (OpExpr *) node;

	if (!IsA(node, OpExpr) || get_opcode(op->opno) != function ||
		!is_constant(lsecond(op->args)))
		return NULL;
	*n = DatumGetInt32(lsecond_node(Const, op->args)->constvalue);
	return linitial(op->args);
}

/* The x of octet_length(x), or NULL. */
static Node *
parse_length(Node *node)
{
	FuncExpr *length = (FuncExpr *) node;

	if (!IsA(node, FuncExpr) || (length->funcid != F_OCTET_LENGTH_TEXT &&
								 length->funcid != F_OCTET_LENGTH_BYTEA &&
								 length->funcid != F_OCTET_LENGTH_BPCHAR &&
								 length->funcid != F_OCTET_LENGTH_BIT))
		return NULL;
	return strip_relabeling(linitial(length->args));
}

static bool
parse_length_guard(Node *condition, QbGuard *guard)
{
	CoalesceExpr *coalesce = (CoalesceExpr *) parse_operation(
		condition, F_INT4LE, &guard->max_bytes);

	if (coalesce == NULL || guard->max_bytes < 0 ||
		!IsA(coalesce, CoalesceExpr) || list_length(coalesce->args) != 2 ||
		!is_constant(lsecond(coalesce->args)) ||
		DatumGetInt32(lsecond_node(Const, coalesce->args)->constvalue) != 0)
		return false;
	guard->value = parse_length(linitial(coalesce->args));
	return guard->value != NULL;
}

static bool
is_hash_function(Oid function)
{
	return function == F_HASHTEXT || function == F_HASHBPCHAR ||
		   function == F_HASHCHAR || function == F_HASHINT2 ||
		   function == F_HASHINT4 || function == F_HASHINT8 ||
		   function == F_UUID_HASH;
}

static bool
parse_masked_hash(Node *node, QbGuard *guard)
{
	FuncExpr *hash =
		(FuncExpr *) parse_operation(node, F_INT4AND, &guard->mask);

	if (hash == NULL || !IsA(hash, FuncExpr) ||
		!is_hash_function(hash->funcid) ||
		!is_deterministic(hash->inputcollid))
		return false;
	guard->hash_function = hash->funcid;
	guard->value = strip_relabeling(linitial(hash->args));

	/* Columns whose collations conflict leave none to hash by. */
	return OidIsValid(hash->inputcollid) ||
		   !type_is_collatable(exprType(linitial(hash->args)));
}

static bool
parse_bounded_hash(const CaseExpr *choice, QbGuard *guard)
{
	CaseWhen *when = linitial(choice->args);
	Node *length =
		parse_operation((Node *) when->expr, F_INT4LE, &guard->max_bytes);

	return choice->arg == NULL && list_length(choice->args) == 1 &&
		   IsA(choice->defresult, Const) &&
		   ((Const *) choice->defresult)->constisnull && length != NULL &&
		   guard->max_bytes >= 0 &&
		   parse_masked_hash((Node *) when->result, guard) &&
		   equal(parse_length(length), guard->value);
}

static bool
parse_hash_guard(Node *condition, QbGuard *guard)
{
	Comparison comparison;

	guard->max_bytes = -1;
	if (!parse_comparison(condition, &comparison) ||
		get_opcode(comparison.operator) != F_INT4EQ)
		return false;
	foreach_ptr(Datum, bits, comparison.constants)
		guard->bits = lappend_int(guard->bits, DatumGetInt32(*bits));
	return IsA(comparison.value, CaseExpr)
			   ? parse_bounded_hash((CaseExpr *) comparison.value, guard)
			   : parse_masked_hash(comparison.value, guard);
}

QbGuard *
qb_proof_parse_guard(Node *condition)
{
	QbGuard guard = {0};

	if (!parse_length_guard(condition, &guard) &&
		!parse_hash_guard(condition, &guard))
		return NULL;
	return memcpy(palloc(sizeof(QbGuard)), &guard, sizeof(QbGuard));
}

/* Is the operator true only of operands with the same bytes? */
static bool
is_bytewise_equality(const Comparison *comparison)
{
	Oid function = get_opcode(comparison->operator);

	return function == F_BYTEAEQ ||
		   (function == F_TEXTEQ && OidIsValid(comparison->collation) &&
			get_collation_isdeterministic(comparison->collation));
}

static bool
all_are_short(const Comparison *comparison, int max_bytes)
{
	if (!is_bytewise_equality(comparison))
		return false;
	foreach_ptr(Datum, constant, comparison->constants)
		if (toast_raw_datum_size(*constant) - VARHDRSZ > (Size) max_bytes)
			return false;
	return true;
}

/* The constants may be of another type than the value, and hash alike. */
static List *
hash_constants(const Comparison *comparison, Oid *value_function)
{
	Oid functions[2];
	List *hashes = NIL;

	if (!is_deterministic(comparison->collation) ||
		!get_op_hash_functions(comparison->operator, & functions[0],
							   &functions[1]) ||
		!is_hash_function(functions[0]) || !is_hash_function(functions[1]))
		return NIL;

	*value_function = functions[comparison->is_commuted];
	foreach_ptr(Datum, constant, comparison->constants)
		hashes = lappend_int(hashes, DatumGetInt32(OidFunctionCall1Coll(
										 functions[!comparison->is_commuted],
										 C_COLLATION_OID, *constant)));
	return hashes;
}

static bool
all_have_bits(const Comparison *comparison, const QbGuard *guard)
{
	Oid function = InvalidOid;
	List *hashes = hash_constants(comparison, &function);

	foreach_int(hash, hashes)
		if (!list_member_int(guard->bits, hash & guard->mask))
			return false;
	return function == guard->hash_function;
}

static bool
follows_from_test(const QbGuard *guard, Node *test)
{
	Comparison comparison;

	if (IsA(test, NullTest))
		return !QB_IS_HASH_GUARD(guard) &&
			   ((NullTest *) test)->nulltesttype == IS_NULL &&
			   equal(strip_relabeling((Node *) ((NullTest *) test)->arg),
					 guard->value);

	return parse_comparison(test, &comparison) &&
		   equal(comparison.value, guard->value) &&
		   (guard->max_bytes < 0 ||
			all_are_short(&comparison, guard->max_bytes)) &&
		   (!QB_IS_HASH_GUARD(guard) || all_have_bits(&comparison, guard));
}

bool
qb_proof_follows(const QbGuard *guard, Node *clause, List **witnesses)
{
	check_stack_depth();
	if (is_andclause(clause) || is_orclause(clause))
	{
		List *arms = ((BoolExpr *) clause)->args;
		int proving = 0;

		foreach_ptr(Node, arm, arms)
			proving += qb_proof_follows(guard, arm, witnesses);
		return proving >= (is_orclause(clause) ? list_length(arms) : 1);
	}

	if (!follows_from_test(guard, clause))
		return false;
	*witnesses = lappend(*witnesses, clause);
	return true;
}

List *
qb_proof_hashes(Node *clause, Node **value, Oid *function)
{
	List *hashes = NIL;

	foreach_ptr(Node, arm,
				is_orclause(clause) ? ((BoolExpr *) clause)->args
									: list_make1(clause))
	{
		Comparison comparison;
		Oid its_function;
		List *its_hashes;

		if (!parse_comparison(arm, &comparison) ||
			(its_hashes = hash_constants(&comparison, &its_function)) == NIL ||
			(hashes != NIL &&
			 (its_function != *function || !equal(comparison.value, *value))))
			return NIL;
		*value = comparison.value;
		*function = its_function;
		hashes = list_concat(hashes, its_hashes);
	}
	return hashes;
}
