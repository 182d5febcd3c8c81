/*
 * predicate_hash.c
 *	  Making hash guards, which let a predicate pick values that it may not
 *	  show.
 *
 * A guard has one byte of each value's hash.  Any other value with the same
 * byte is indexed too, so we take the byte that the fewest other rows share.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_statistic.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "utils/array.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "advise/fit_internal.h"
#include "advise/predicate_hash.h"
#include "base/compat.h"
#include "steer/proof.h"

/* Of text; a longer value is no status. */
#define MAX_VALUE_BYTES 128

/* A smaller share of the rows is no reason to change the definition. */
#define NEGLIGIBLE_SHARE 0.0005

/* pg_operator.h has no name for int4 & int4. */
#define INT4_AND_OPERATOR 1880

static const int32 masks[] = {0xFF, 0xFF00, 0xFF0000, 0x7F800000};

static List *
bits_of(List *hashes, int32 mask)
{
	List *bits = NIL;

	foreach_int(hash, hashes)
		bits = list_append_unique_int(bits, hash & mask);
	list_sort(bits, list_int_cmp);
	return bits;
}

/* For each mask, add the share of the table that the leaf would bring in. */
static void
count_strangers(const QbLeaf *leaf, const Var *column, Oid function,
				List *hashes, double *shares)
{
	HeapTuple statistics = SearchSysCache3(
		STATRELATTINH, ObjectIdGetDatum(leaf->relid),
		Int16GetDatum(leaf->attnums[column->varattno]), BoolGetDatum(false));
	AttStatsSlot common;

	if (!HeapTupleIsValid(statistics))
		return;
	(void) get_attstatsslot(&common, statistics, STATISTIC_KIND_MCV,
							InvalidOid,
							ATTSTATSSLOT_VALUES | ATTSTATSSLOT_NUMBERS);
	for (int i = 0; i < common.nvalues; i++)
	{
		int32 hash = DatumGetInt32(
			OidFunctionCall1Coll(function, C_COLLATION_OID, common.values[i]));

		if (list_member_int(hashes, hash))
			continue;
		for (size_t m = 0; m < lengthof(masks); m++)
			if (list_member_int(bits_of(hashes, masks[m]), hash & masks[m]))
				shares[m] += (double) common.numbers[i] * leaf->pages /
							 Max(leaf->table->pages, 1);
	}
	free_attstatsslot(&common);
	ReleaseSysCache(statistics);
}

static int32
choose_mask(const QbTable *table, const Var *column, Oid function,
			List *hashes)
{
	double shares[lengthof(masks)] = {0};
	size_t best = 0;

	foreach_ptr(QbLeaf, leaf, table->leaves)
		count_strangers(leaf, column, function, hashes, shares);
	for (size_t m = 1; m < lengthof(masks); m++)
		if (shares[m] < shares[best] - NEGLIGIBLE_SHARE)
			best = m;
	return masks[best];
}

static Oid
argument_type(Oid function)
{
	Oid *types;
	int count;

	(void) get_func_signature(function, &types, &count);
	return types[0];
}

/* An integer function of the column, as the parser would make it. */
static Node *
make_call(Oid function, Node *column)
{
	Oid type = argument_type(function);
	Oid collation = exprCollation(column);

	if (exprType(column) != type)
		column = applyRelabelType(column, type, -1, collation,
								  COERCE_IMPLICIT_CAST, -1, false);
	return (Node *) makeFuncExpr(function, INT4OID, list_make1(column),
								 InvalidOid, collation, COERCE_EXPLICIT_CALL);
}

static Node *
only_if_short(Node *column, Node *result)
{
	CaseExpr *choice = makeNode(CaseExpr);
	CaseWhen *when = makeNode(CaseWhen);

	when->expr = (Expr *) qb_fit_make_operation(
		QB_INT4_LE_OPERATOR, make_call(F_OCTET_LENGTH_TEXT, column),
		MAX_VALUE_BYTES);
	when->result = (Expr *) result;
	when->location = -1;
	choice->casetype = INT4OID;
	choice->args = list_make1(when);
	choice->defresult = (Expr *) makeNullConst(INT4OID, -1, InvalidOid);
	choice->location = -1;
	return (Node *) choice;
}

static Node *
make_membership(Node *number, List *choices)
{
	Datum *elements = palloc(list_length(choices) * sizeof(Datum));
	int count = 0;
	ScalarArrayOpExpr *in;

	if (list_length(choices) == 1)
		return qb_fit_make_operation(Int4EqualOperator, number,
									 linitial_int(choices));

	foreach_int(choice, choices)
		elements[count++] = Int32GetDatum(choice);
	in = makeNode(ScalarArrayOpExpr);
	in->opno = Int4EqualOperator;
	in->opfuncid = F_INT4EQ;
	in->useOr = true;
	in->args =
		list_make2(number, makeConst(INT4ARRAYOID, -1, InvalidOid, -1,
									 PointerGetDatum(construct_array(
										 elements, count, INT4OID,
										 sizeof(int32), true, TYPALIGN_INT)),
									 false, false));
	in->location = -1;
	return (Node *) in;
}

Node *
qb_predicate_hash_guard(const QbTable *table, Node *clause)
{
	Node *column;
	Oid function;
	List *hashes = qb_proof_hashes(clause, &column, &function);
	List *witnesses = NIL;
	const QbGuard *parsed;
	int32 mask;
	Node *guard;

	/* Before version 18, date hashes by a function that SQL cannot apply. */
	if (hashes == NIL || !IsA(column, Var) ||
		!IsBinaryCoercible(exprType(column), argument_type(function)))
		return NULL;

	mask = choose_mask(table, (Var *) column, function, hashes);
	guard = qb_fit_make_operation(
		INT4_AND_OPERATOR, make_call(function, copyObject(column)), mask);
	if (function == F_HASHTEXT)
		guard = only_if_short(copyObject(column), guard);
	guard = make_membership(guard, bits_of(hashes, mask));

	/* A value may be too long, or the column's collation nondeterministic. */
	parsed = qb_proof_parse_guard(guard);
	return parsed != NULL && qb_proof_follows(parsed, clause, &witnesses)
			   ? guard
			   : NULL;
}
