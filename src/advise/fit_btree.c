/*
 * fit_btree.c
 *	  Fitting a btree entry into its third of a page.
 *
 * Compression is not counted on, since any value may be incompressible.
 */
#include "postgres.h"

#include "access/nbtree.h"
#include "access/transam.h"
#include "access/tupmacs.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/array.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "advise/fit_internal.h"
#include "base/compat.h"
#include "steer/proof.h"

#define QB_USUAL_GUARD_BYTES 256
#define QB_LEAST_GUARD_BYTES 32

/* A numeric's header and partly used digit groups, beyond its printed form. */
#define QB_NUMERIC_SLACK 12

/* The octet_length() that measures the value, or InvalidOid. */
static Oid
length_function(Node *value)
{
	switch (getBaseType(exprType(value)))
	{
		case TEXTOID:
		case VARCHAROID:
		case NUMERICOID:
			return F_OCTET_LENGTH_TEXT;
		case BPCHAROID:
			return F_OCTET_LENGTH_BPCHAR;
		case BYTEAOID:
			return F_OCTET_LENGTH_BYTEA;
		default:
			return InvalidOid;
	}
}

static Node *
make_integer(int value)
{
	return (Node *) makeConst(INT4OID, -1, InvalidOid, sizeof(int32),
							  Int32GetDatum(value), false, true);
}

Node *
qb_fit_make_operation(Oid operator_oid, Node *left, int right)
{
	OpExpr *operation = (OpExpr *) make_opclause(
		operator_oid, get_op_rettype(operator_oid), false, (Expr *) left,
		(Expr *) make_integer(right), InvalidOid, InvalidOid);

	set_opfuncid(operation);
	return (Node *) operation;
}

/* The value as its length function takes it. */
static Node *
make_measured(Node *value)
{
	Oid type = getBaseType(exprType(value));
	CoerceViaIO *printed;

	if (type != NUMERICOID)
		return applyRelabelType(
			value, type == VARCHAROID ? TEXTOID : type,
			type == exprType(value) && type != VARCHAROID ? exprTypmod(value)
														  : -1,
			exprCollation(value), COERCE_IMPLICIT_CAST, -1, false);

	printed = makeNode(CoerceViaIO);
	printed->arg = (Expr *) value;
	printed->resulttype = TEXTOID;
	printed->resultcollid = DEFAULT_COLLATION_OID;
	printed->coerceformat = COERCE_EXPLICIT_CAST;
	printed->location = -1;
	return (Node *) printed;
}

static Node *
make_guard(Node *value, int bytes)
{
	Node *measured = make_measured(copyObject(value));
	CoalesceExpr *length = makeNode(CoalesceExpr);

	length->coalescetype = INT4OID;
	length->args =
		list_make2(makeFuncExpr(length_function(value), INT4OID,
								list_make1(measured), InvalidOid,
								exprCollation(measured), COERCE_EXPLICIT_CALL),
				   make_integer(0));
	length->location = -1;
	return qb_fit_make_operation(QB_INT4_LE_OPERATOR, (Node *) length, bytes);
}

/* The x of octet_length(x) or COALESCE(octet_length(x), ...), or NULL. */
static Node *
measured_by(Node *length)
{
	FuncExpr *call;

	if (IsA(length, CoalesceExpr))
		length = linitial(((CoalesceExpr *) length)->args);
	if (!IsA(length, FuncExpr))
		return NULL;

	call = (FuncExpr *) length;
	if (call->funcid != F_OCTET_LENGTH_TEXT &&
		call->funcid != F_OCTET_LENGTH_BPCHAR &&
		call->funcid != F_OCTET_LENGTH_BYTEA)
		return NULL;
	return qb_fit_strip_relabels(linitial(call->args));
}

static int
width_under_guard(Node *value, Node *measured, int bytes)
{
	int overhead = VARHDRSZ;

	if (measured == NULL || bytes < 0 || bytes > BLCKSZ)
		return QB_UNBOUNDED;
	if (IsA(measured, CoerceViaIO) &&
		getBaseType(exprType(value)) == NUMERICOID)
	{
		measured =
			qb_fit_strip_relabels((Node *) ((CoerceViaIO *) measured)->arg);
		overhead = QB_NUMERIC_SLACK;
	}
	return equal(measured, value) ? bytes + overhead : QB_UNBOUNDED;
}

/*
 * Are equal values the same bytes?  Not for bpchar, which ignores trailing
 * spaces, nor under a collation that ignores anything.
 */
static bool
is_bytewise_equality(Oid opno, Oid collation)
{
	Oid function = get_opcode(opno);

	return function == F_BYTEAEQ ||
		   (function == F_TEXTEQ && get_collation_isdeterministic(collation));
}

static int
widest_element(const Const *list)
{
	ArrayIterator elements =
		array_create_iterator(DatumGetArrayTypeP(list->constvalue), 0, NULL);
	Datum element;
	bool is_null;
	int widest = 0;

	while (array_iterate(elements, &element, &is_null))
		if (!is_null)
			widest = Max(widest, (int) VARSIZE_ANY(DatumGetPointer(element)));
	return widest + VARHDRSZ;
}

/* The constant on the right of a two-argument operator, or NULL. */
static Const *
right_constant(List *arguments)
{
	Const *right = llast(arguments);

	return list_length(arguments) == 2 && IsA(right, Const) &&
				   !right->constisnull
			   ? right
			   : NULL;
}

/* How wide the value can be in a row that meets the condition. */
static int
width_under(Node *value, Node *condition)
{
	const QbGuard *guard = qb_proof_parse_guard(condition);

	value = qb_fit_strip_relabels(value);
	if (guard != NULL && QB_IS_HASH_GUARD(guard))
		return width_under_guard(value, guard->value, guard->max_bytes);
	if (IsA(condition, OpExpr))
	{
		OpExpr *op = (OpExpr *) condition;
		Node *left = qb_fit_strip_relabels(linitial(op->args));
		Const *right = right_constant(op->args);

		if (right != NULL && op->opno == QB_INT4_LE_OPERATOR)
			return width_under_guard(value, measured_by(left),
									 DatumGetInt32(right->constvalue));
		if (right != NULL && equal(left, value) &&
			is_bytewise_equality(op->opno, op->inputcollid))
			return qb_fit_max_width((Node *) right);
	}
	else if (IsA(condition, ScalarArrayOpExpr))
	{
		ScalarArrayOpExpr *op = (ScalarArrayOpExpr *) condition;
		Const *list = right_constant(op->args);

		/* "= ALL" of an empty list holds for any value. */
		if (list != NULL && op->useOr &&
			equal(qb_fit_strip_relabels(linitial(op->args)), value) &&
			is_bytewise_equality(op->opno, op->inputcollid))
			return widest_element(list);
	}
	return QB_UNBOUNDED;
}

/* PG_INT32_MAX if nothing bounds it, so that widths compare as numbers. */
static int
width_under_all(Node *value, List *conditions)
{
	int least = qb_fit_max_width(value);

	if (least == QB_UNBOUNDED)
		least = PG_INT32_MAX;
	foreach_ptr(Node, condition, conditions)
	{
		int width = width_under(value, condition);

		if (width != QB_UNBOUNDED)
			least = Min(least, width);
	}
	return least;
}

bool
qb_fit_btree_under(List *expressions, List *conditions)
{
	/* With a null bitmap, since any other column may be null. */
	uint64 size = IndexInfoFindDataOffset(INDEX_NULL_MASK);

	foreach_ptr(Node, value, expressions)
	{
		Oid type = getBaseType(exprType(value));
		int16 length;
		bool by_value;
		char alignment;

		/* We cannot vouch for the comparisons of a type that was added. */
		if (type >= FirstGenbkiObjectId && !type_is_enum(type))
			return false;
		get_typlenbyvalalign(type, &length, &by_value, &alignment);
		size = att_align_nominal(size, alignment) +
			   width_under_all(value, conditions);

		/* The limit already leaves room for a pivot's heap TID. */
		if (MAXALIGN(size) > QB_BTREE_MAX_ITEM_SIZE)
			return false;
	}
	return true;
}

/* Guard the widest values first, until all fits or no guard would help. */
static bool
fits_with_guards_of(List *expressions, List *conditions, int bytes,
					List **guards)
{
	*guards = NIL;
	conditions = list_copy(conditions);
	while (!qb_fit_btree_under(expressions, conditions))
	{
		Node *widest = NULL;
		int widest_width = bytes + QB_NUMERIC_SLACK;

		foreach_ptr(Node, value, expressions)
		{
			int width = width_under_all(value, conditions);

			if (width > widest_width && OidIsValid(length_function(value)) &&
				!list_member(*guards, make_guard(value, bytes)))
			{
				widest = value;
				widest_width = width;
			}
		}
		if (widest == NULL)
			return false;
		*guards = lappend(*guards, make_guard(widest, bytes));
		conditions = lappend(conditions, llast(*guards));
	}
	return true;
}

bool
qb_fit_btree(List *expressions, List *conditions, List **guards)
{
	for (int bytes = QB_USUAL_GUARD_BYTES; bytes >= QB_LEAST_GUARD_BYTES;
		 bytes /= 2)
		if (fits_with_guards_of(expressions, conditions, bytes, guards))
			return true;
	*guards = NIL;
	return false;
}

Node *
qb_fit_guarded_value(Node *condition)
{
	OpExpr *op = (OpExpr *) condition;

	if (!IsA(condition, OpExpr) ||
		(op->opno != QB_INT4_LE_OPERATOR &&
		 op->opno != get_negator(QB_INT4_LE_OPERATOR)) ||
		right_constant(op->args) == NULL)
		return NULL;
	return measured_by(linitial(op->args));
}
