/*
 * fit_secrecy.c
 *	  The constants that an index's definition may hold, since all can read it.
 *
 * An expression may have those that say which part of a column is meant: the
 * name of a JSON field, a count, a unit of time.  Of other values, only blank
 * ones.  What a predicate compares a column with is in the table, blank or
 * not, so the catalog must show it already.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "fmgr.h"
#include "nodes/nodeFuncs.h"
#include "port/pg_bitutils.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "advise/fit_internal.h"
#include "base/compat.h"
#include "steer/proof.h"

#define QB_MAX_HASH_BITS 8

/* Beyond these, a JSON key is taken for an identifier or a token. */
#define QB_MAX_NAME_BYTES 40
#define QB_MAX_NAME_DIGITS 3

static bool
is_blank(const Const *constant)
{
	Oid output;
	bool is_varlena;
	const char *text;

	if (constant->constisnull || constant->consttype == BOOLOID)
		return true;
	getTypeOutputInfo(constant->consttype, &output, &is_varlena);
	text = OidOutputFunctionCall(output, constant->constvalue);
	text += strspn(text, "0 .-/{}[]");
	return *text == '\0' || strcmp(text, "infinity") == 0;
}

static bool
is_field_name(const char *key)
{
	int digits = 0;

	for (const char *c = key; *c != '\0'; c++)
	{
		int letter = pg_ascii_tolower((unsigned char) *c);

		if (*c >= '0' && *c <= '9')
			digits++;
		else if (!(letter >= 'a' && letter <= 'z') && !IS_HIGHBIT_SET(*c) &&
				 strchr("_-$ ", *c) == NULL && (c > key || *c != '@'))
			return false;
	}
	return digits <= QB_MAX_NAME_DIGITS && strlen(key) <= QB_MAX_NAME_BYTES;
}

/* Is this argument of a safe function a constant that only selects? */
static bool
is_selector(Oid function, int position, const Node *argument)
{
	if (!IsA(argument, Const))
		return false;

	switch (function)
	{
		case F_JSONB_EXTRACT_PATH:
		case F_JSONB_EXTRACT_PATH_TEXT:
		case F_JSONB_OBJECT_FIELD:
		case F_JSONB_OBJECT_FIELD_TEXT:
			foreach_node(String, key,
						 qb_fit_printed_values((const Const *) argument))
				if (!is_field_name(strVal(key)))
					return false;
			return position > 0;
		case F_JSONB_ARRAY_ELEMENT:
		case F_JSONB_ARRAY_ELEMENT_TEXT:
		case F_LEFT:
		case F_RIGHT:
		case F_SUBSTRING_TEXT_INT4:
		case F_SUBSTRING_TEXT_INT4_INT4:
		case F_SUBSTR_TEXT_INT4:
		case F_SUBSTR_TEXT_INT4_INT4:
			return position > 0;
		case F_DATE_PART_TEXT_TIMESTAMP:
		case F_DATE_TRUNC_TEXT_TIMESTAMP:
		case F_EXTRACT_TEXT_DATE:
		case F_EXTRACT_TEXT_TIMESTAMP:
		case F_TIMEZONE_TEXT_TIMESTAMP:
		case F_TIMEZONE_TEXT_TIMESTAMPTZ:
			return position == 0;
		default:
			return false;
	}
}

static bool
arguments_show_values(Oid function, List *arguments)
{
	for (int i = 0; i < list_length(arguments); i++)
	{
		Node *argument = list_nth(arguments, i);

		if (!is_selector(function, i, argument) &&
			qb_fit_shows_values(argument))
			return true;
	}
	return false;
}

static bool
shows_values(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Const))
		return !is_blank((Const *) node);
	if (IsA(node, FuncExpr))
		return arguments_show_values(((FuncExpr *) node)->funcid,
									 ((FuncExpr *) node)->args);
	if (IsA(node, OpExpr))
		return arguments_show_values(get_opcode(((OpExpr *) node)->opno),
									 ((OpExpr *) node)->args);
	return expression_tree_walker(node, shows_values, context);
}

bool
qb_fit_shows_values(Node *expression)
{
	return shows_values(expression, NULL);
}

/* Would it give something away to compare this operand with the other? */
static bool
operand_shows_values(Oid relid, Node *operand, Node *other)
{
	Const *constant = (Const *) operand;
	Oid type;

	if (!IsA(operand, Const))
		return qb_fit_shows_values(operand);

	type = get_element_type(constant->consttype);
	type = getBaseType(OidIsValid(type) ? type : constant->consttype);
	if (constant->constisnull || type == BOOLOID || type_is_enum(type))
		return false;

	other = qb_fit_strip_relabels(other);
	return !IsA(other, Var) ||
		   !qb_fit_catalog_shows(relid, (Var *) other, constant);
}

bool
qb_fit_predicate_shows_values(Oid relid, Node *predicate)
{
	const QbGuard *guard = qb_proof_parse_guard(predicate);
	Node *guarded = qb_fit_guarded_value(predicate);
	List *operands;

	if (guard != NULL && QB_IS_HASH_GUARD(guard))
		return pg_popcount32((uint32) guard->mask) > QB_MAX_HASH_BITS ||
			   qb_fit_shows_values(guard->value);
	if (guarded != NULL)
		return qb_fit_shows_values(guarded);

	switch (nodeTag(predicate))
	{
		case T_BoolExpr:
			foreach_ptr(Node, condition, ((BoolExpr *) predicate)->args)
				if (qb_fit_predicate_shows_values(relid, condition))
					return true;
			return false;
		case T_BooleanTest:
			return qb_fit_predicate_shows_values(
				relid, (Node *) ((BooleanTest *) predicate)->arg);
		case T_OpExpr:
		case T_DistinctExpr:
			operands = ((OpExpr *) predicate)->args;
			break;
		case T_ScalarArrayOpExpr:
			operands = ((ScalarArrayOpExpr *) predicate)->args;
			break;
		default:
			return qb_fit_shows_values(predicate);
	}
	return operand_shows_values(relid, linitial(operands), llast(operands)) ||
		   operand_shows_values(relid, llast(operands), linitial(operands));
}

static bool
holds_constants(Node *node, void *context)
{
	if (node == NULL || qb_fit_guarded_value(node) != NULL)
		return false;
	return IsA(node, Const) ||
		   expression_tree_walker(node, holds_constants, NULL);
}

bool
qb_fit_holds_constants(Node *predicate)
{
	return holds_constants(predicate, NULL);
}
