/*
 * fit_secrecy.c
 *	  The constants that an indexed expression may hold.
 *
 * Those that say which part of a column is meant are allowed: a JSON key, a
 * count, a unit of time.  Of other values, only blank ones are.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "fmgr.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "advise/fit.h"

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

/* Of a safe function's arguments, those that are values and select nothing. */
static List *
value_arguments(Oid function, List *arguments)
{
	switch (function)
	{
		case F_JSONB_ARRAY_ELEMENT:
		case F_JSONB_ARRAY_ELEMENT_TEXT:
		case F_JSONB_EXTRACT_PATH:
		case F_JSONB_EXTRACT_PATH_TEXT:
		case F_JSONB_OBJECT_FIELD:
		case F_JSONB_OBJECT_FIELD_TEXT:
		case F_LEFT:
		case F_RIGHT:
		case F_SUBSTRING_TEXT_INT4:
		case F_SUBSTRING_TEXT_INT4_INT4:
		case F_SUBSTR_TEXT_INT4:
		case F_SUBSTR_TEXT_INT4_INT4:
			return list_make1(linitial(arguments));
		case F_DATE_PART_TEXT_TIMESTAMP:
		case F_DATE_TRUNC_TEXT_TIMESTAMP:
		case F_EXTRACT_TEXT_DATE:
		case F_EXTRACT_TEXT_TIMESTAMP:
		case F_TIMEZONE_TEXT_TIMESTAMP:
		case F_TIMEZONE_TEXT_TIMESTAMPTZ:
			return list_make1(llast(arguments));
		default:
			return arguments;
	}
}

static bool
shows_values(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Const))
		return !is_blank((Const *) node);
	if (IsA(node, FuncExpr))
		node = (Node *) value_arguments(((FuncExpr *) node)->funcid,
										((FuncExpr *) node)->args);
	else if (IsA(node, OpExpr))
		node = (Node *) value_arguments(get_opcode(((OpExpr *) node)->opno),
										((OpExpr *) node)->args);
	return expression_tree_walker(node, shows_values, context);
}

bool
qb_fit_shows_values(Node *expression)
{
	return shows_values(expression, NULL);
}
