/*
 * fit_expression.c
 *	  The expressions that cannot raise, and how wide their values can be.
 *
 * An index evaluates its expressions and predicate in every write, so one that
 * raises for some value makes that value impossible to store.  Only what is
 * listed here is allowed; the comments name the near misses.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "datatype/timestamp.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/inet.h"
#include "utils/lsyscache.h"

#include "advise/fit_internal.h"
#include "base/compat.h"
#include "steer/proof.h"

#define QB_MD5_WIDTH (VARHDRSZ + 32)
#define QB_INT8_AS_NUMERIC_WIDTH 24

/* Widths past this count as unbounded, which keeps sums far from overflow. */
#define QB_WIDTH_CEILING (1024 * 1024)

typedef enum QbArgumentRule
{
	QB_ARGUMENTS_ANY,
	QB_ARGUMENTS_CASE,		/* the locale must know every character */
	QB_ARGUMENTS_COUNT,		/* the last is a constant, not negative */
	QB_ARGUMENTS_TRUNCATE,	/* the first is a unit up to a week */
	QB_ARGUMENTS_DATE_PART, /* the first is a field that a date has */
	QB_ARGUMENTS_TIME_PART, /* or one that a timestamp has */
	QB_ARGUMENTS_UTC		/* the first names UTC */
} QbArgumentRule;

typedef enum QbWidthRule
{
	QB_WIDTH_OF_TYPE,
	QB_WIDTH_OF_INPUT, /* no wider than the first argument */
	QB_WIDTH_CASE,
	QB_WIDTH_COUNT, /* as many characters as the last argument says */
	QB_WIDTH_MD5,
	QB_WIDTH_INTEGER
} QbWidthRule;

typedef struct QbSafeFunction
{
	Oid function;
	QbArgumentRule arguments;
	QbWidthRule width;
} QbSafeFunction;

/*
 * Not here: date::timestamp, since dates reach further; arithmetic, abs() and
 * narrowing casts; the operators of json, which parse it again and reject
 * \u0000; to_tsvector(), whose result has a size limit.
 */
static const QbSafeFunction safe_functions[] = {
	{F_LOWER_TEXT, QB_ARGUMENTS_CASE, QB_WIDTH_CASE},
	{F_UPPER_TEXT, QB_ARGUMENTS_CASE, QB_WIDTH_CASE},
	{F_BTRIM_TEXT, QB_ARGUMENTS_ANY, QB_WIDTH_OF_INPUT},
	{F_LTRIM_TEXT, QB_ARGUMENTS_ANY, QB_WIDTH_OF_INPUT},
	{F_RTRIM_TEXT, QB_ARGUMENTS_ANY, QB_WIDTH_OF_INPUT},
	{F_BTRIM_TEXT_TEXT, QB_ARGUMENTS_ANY, QB_WIDTH_OF_INPUT},
	{F_LTRIM_TEXT_TEXT, QB_ARGUMENTS_ANY, QB_WIDTH_OF_INPUT},
	{F_RTRIM_TEXT_TEXT, QB_ARGUMENTS_ANY, QB_WIDTH_OF_INPUT},
	{F_TEXT_BPCHAR, QB_ARGUMENTS_ANY, QB_WIDTH_OF_INPUT},
	{F_SUBSTR_TEXT_INT4, QB_ARGUMENTS_COUNT, QB_WIDTH_OF_INPUT},
	{F_SUBSTRING_TEXT_INT4, QB_ARGUMENTS_COUNT, QB_WIDTH_OF_INPUT},
	{F_SUBSTR_TEXT_INT4_INT4, QB_ARGUMENTS_COUNT, QB_WIDTH_COUNT},
	{F_SUBSTRING_TEXT_INT4_INT4, QB_ARGUMENTS_COUNT, QB_WIDTH_COUNT},
	{F_LEFT, QB_ARGUMENTS_COUNT, QB_WIDTH_COUNT},
	{F_RIGHT, QB_ARGUMENTS_COUNT, QB_WIDTH_COUNT},
	{F_MD5_TEXT, QB_ARGUMENTS_ANY, QB_WIDTH_MD5},
	{F_MD5_BYTEA, QB_ARGUMENTS_ANY, QB_WIDTH_MD5},
	{F_LENGTH_TEXT, QB_ARGUMENTS_ANY, QB_WIDTH_OF_TYPE},
	{F_LENGTH_BPCHAR, QB_ARGUMENTS_ANY, QB_WIDTH_OF_TYPE},
	{F_LENGTH_BYTEA, QB_ARGUMENTS_ANY, QB_WIDTH_OF_TYPE},
	{F_CHAR_LENGTH_TEXT, QB_ARGUMENTS_ANY, QB_WIDTH_OF_TYPE},
	{F_CHAR_LENGTH_BPCHAR, QB_ARGUMENTS_ANY, QB_WIDTH_OF_TYPE},
	{F_CHARACTER_LENGTH_TEXT, QB_ARGUMENTS_ANY, QB_WIDTH_OF_TYPE},
	{F_CHARACTER_LENGTH_BPCHAR, QB_ARGUMENTS_ANY, QB_WIDTH_OF_TYPE},
	{F_OCTET_LENGTH_TEXT, QB_ARGUMENTS_ANY, QB_WIDTH_OF_TYPE},
	{F_OCTET_LENGTH_BPCHAR, QB_ARGUMENTS_ANY, QB_WIDTH_OF_TYPE},
	{F_OCTET_LENGTH_BYTEA, QB_ARGUMENTS_ANY, QB_WIDTH_OF_TYPE},
	{F_JSONB_OBJECT_FIELD, QB_ARGUMENTS_ANY, QB_WIDTH_OF_TYPE},
	{F_JSONB_OBJECT_FIELD_TEXT, QB_ARGUMENTS_ANY, QB_WIDTH_OF_TYPE},
	{F_JSONB_ARRAY_ELEMENT, QB_ARGUMENTS_ANY, QB_WIDTH_OF_TYPE},
	{F_JSONB_ARRAY_ELEMENT_TEXT, QB_ARGUMENTS_ANY, QB_WIDTH_OF_TYPE},
	{F_JSONB_EXTRACT_PATH, QB_ARGUMENTS_ANY, QB_WIDTH_OF_TYPE},
	{F_JSONB_EXTRACT_PATH_TEXT, QB_ARGUMENTS_ANY, QB_WIDTH_OF_TYPE},
	{F_DATE_TIMESTAMP, QB_ARGUMENTS_ANY, QB_WIDTH_OF_TYPE},
	{F_DATE_TRUNC_TEXT_TIMESTAMP, QB_ARGUMENTS_TRUNCATE, QB_WIDTH_OF_TYPE},
	{F_TIMEZONE_TEXT_TIMESTAMP, QB_ARGUMENTS_UTC, QB_WIDTH_OF_TYPE},
	{F_TIMEZONE_TEXT_TIMESTAMPTZ, QB_ARGUMENTS_UTC, QB_WIDTH_OF_TYPE},
	{F_EXTRACT_TEXT_DATE, QB_ARGUMENTS_DATE_PART, QB_WIDTH_INTEGER},
	{F_EXTRACT_TEXT_TIMESTAMP, QB_ARGUMENTS_TIME_PART, QB_WIDTH_INTEGER},
	{F_DATE_PART_TEXT_TIMESTAMP, QB_ARGUMENTS_TIME_PART, QB_WIDTH_OF_TYPE},
	{F_INT4_INT2, QB_ARGUMENTS_ANY, QB_WIDTH_OF_TYPE},
	{F_INT8_INT2, QB_ARGUMENTS_ANY, QB_WIDTH_OF_TYPE},
	{F_INT8_INT4, QB_ARGUMENTS_ANY, QB_WIDTH_OF_TYPE},
	{F_FLOAT8_INT2, QB_ARGUMENTS_ANY, QB_WIDTH_OF_TYPE},
	{F_FLOAT8_INT4, QB_ARGUMENTS_ANY, QB_WIDTH_OF_TYPE},
	{F_FLOAT8_INT8, QB_ARGUMENTS_ANY, QB_WIDTH_OF_TYPE},
	{F_FLOAT8_FLOAT4, QB_ARGUMENTS_ANY, QB_WIDTH_OF_TYPE},
	{F_NUMERIC_INT2, QB_ARGUMENTS_ANY, QB_WIDTH_INTEGER},
	{F_NUMERIC_INT4, QB_ARGUMENTS_ANY, QB_WIDTH_INTEGER},
	{F_NUMERIC_INT8, QB_ARGUMENTS_ANY, QB_WIDTH_INTEGER},
};

/* The first valid day is a Monday in mid-November, so no month or year. */
static const char *const truncation_units[] = {"second", "minute", "hour",
											   "day",	 "week",   NULL};
static const char *const date_fields[] = {"year", "quarter", "month", "day",
										  "dow",  "isodow",	 NULL};
static const char *const time_fields[] = {"hour", "minute", NULL};

/* Any other zone shifts the first or the last timestamp out of range. */
static const char *const utc_names[] = {"UTC", "GMT", NULL};
static const char *const comparisons[] = {
	"=", "<>", "<", "<=", ">", ">=", NULL};

static bool
is_builtin(Oid object)
{
	return object < FirstGenbkiObjectId;
}

bool
qb_fit_type_is_scalar(Oid type)
{
	type = getBaseType(type);
	switch (type)
	{
		case BITOID:
		case BOOLOID:
		case BPCHAROID:
		case BYTEAOID:
		case CHAROID:
		case CIDROID:
		case DATEOID:
		case FLOAT4OID:
		case FLOAT8OID:
		case INETOID:
		case INT2OID:
		case INT4OID:
		case INT8OID:
		case INTERVALOID:
		case JSONBOID:
		case MACADDR8OID:
		case MACADDROID:
		case MONEYOID:
		case NAMEOID:
		case NUMERICOID:
		case OIDOID:
		case PG_LSNOID:
		case TEXTOID:
		case TIMEOID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
		case TIMETZOID:
		case UUIDOID:
		case VARBITOID:
		case VARCHAROID:
			return true;
		default:
			return type_is_enum(type);
	}
}

/* The C library rejects some characters that the EUC encodings accept. */
bool
qb_fit_case_mapping_is_safe(Oid collation)
{
	return OidIsValid(collation) && (GetDatabaseEncoding() == PG_UTF8 ||
									 pg_database_encoding_max_length() == 1 ||
									 collation == C_COLLATION_OID);
}

Node *
qb_fit_strip_relabels(Node *expression)
{
	while (IsA(expression, RelabelType))
		expression = (Node *) ((RelabelType *) expression)->arg;
	return expression;
}

static bool
is_one_of(const char *word, const char *const *words)
{
	for (; *words != NULL; words++)
		if (pg_strcasecmp(word, *words) == 0)
			return true;
	return false;
}

static bool
is_value(Node *node)
{
	return IsA(node, Const) && !((Const *) node)->constisnull;
}

static bool
is_text_among(Node *node, const char *const *words)
{
	return is_value(node) &&
		   is_one_of(TextDatumGetCString(((Const *) node)->constvalue), words);
}

/*
 * A column such as timestamp(0) rounds the last valid instant up to an invalid
 * one and stores that, which functions that check their result then refuse.
 */
static bool
may_be_rounded_out_of_range(Node *timestamp)
{
	foreach_node(Var, column, pull_var_clause(timestamp, 0))
	{
		int32 precision = column->vartypmod;

		getBaseTypeAndTypmod(column->vartype, &precision);
		if (precision >= 0 && precision < MAX_TIMESTAMP_PRECISION)
			return true;
	}
	return false;
}

static const QbSafeFunction *
find_safe_function(Oid function)
{
	for (size_t i = 0; i < lengthof(safe_functions); i++)
		if (safe_functions[i].function == function)
			return &safe_functions[i];
	return NULL;
}

static bool
all_are_safe(List *expressions)
{
	foreach_ptr(Node, expression, expressions)
	{
		if (!qb_fit_expression_is_safe(expression))
			return false;
	}
	return true;
}

static bool
call_is_safe(Oid function, List *arguments, Oid collation)
{
	const QbSafeFunction *safe = find_safe_function(function);
	Node *first;
	Node *last;

	if (safe == NULL || !all_are_safe(arguments))
		return false;

	first = linitial(arguments);
	last = llast(arguments);
	switch (safe->arguments)
	{
		case QB_ARGUMENTS_ANY:
			return true;
		case QB_ARGUMENTS_CASE:
			return qb_fit_case_mapping_is_safe(collation);
		case QB_ARGUMENTS_COUNT:
			return is_value(last) &&
				   DatumGetInt32(((Const *) last)->constvalue) >= 0;
		case QB_ARGUMENTS_TRUNCATE:
			return is_text_among(first, truncation_units) &&
				   !may_be_rounded_out_of_range(last);
		case QB_ARGUMENTS_DATE_PART:
			return is_text_among(first, date_fields);
		case QB_ARGUMENTS_TIME_PART:
			return is_text_among(first, date_fields) ||
				   is_text_among(first, time_fields);
		case QB_ARGUMENTS_UTC:
			return is_text_among(first, utc_names) &&
				   !may_be_rounded_out_of_range(last);
	}
	return false;
}

static bool
comparison_is_safe(Oid opno, List *arguments, Oid collation)
{
	Oid type = exprType(linitial(arguments));

	/* Columns whose collations conflict leave none to compare by. */
	if (type_is_collatable(type) && !OidIsValid(collation))
		return false;
	return is_builtin(opno) && is_one_of(get_opname(opno), comparisons) &&
		   op_volatile(opno) == PROVOLATILE_IMMUTABLE &&
		   all_are_safe(arguments) && qb_fit_type_is_scalar(type);
}

/* Other output functions depend on settings, or can fail. */
static bool
cast_through_text_is_safe(const CoerceViaIO *cast)
{
	Oid source = getBaseType(exprType((Node *) cast->arg));

	return (cast->resulttype == TEXTOID || cast->resulttype == VARCHAROID) &&
		   (source == NUMERICOID || source == INT2OID || source == INT4OID ||
			source == INT8OID || source == UUIDOID) &&
		   qb_fit_expression_is_safe((Node *) cast->arg);
}

/* A constant such as a regclass would stop its object from being dropped. */
static bool
constant_is_safe(const Const *constant)
{
	Oid element = get_element_type(constant->consttype);

	return qb_fit_type_is_scalar(OidIsValid(element) ? element
													 : constant->consttype);
}

bool
qb_fit_expression_is_safe(Node *expression)
{
	const QbGuard *guard = qb_proof_parse_guard(expression);

	check_stack_depth();
	if (guard != NULL && QB_IS_HASH_GUARD(guard))
		return qb_fit_expression_is_safe(guard->value);

	switch (nodeTag(expression))
	{
		case T_Var:
			return ((Var *) expression)->varattno > 0 &&
				   ((Var *) expression)->varlevelsup == 0;
		case T_Const:
			return constant_is_safe((Const *) expression);
		case T_RelabelType:
			return qb_fit_expression_is_safe(
				qb_fit_strip_relabels(expression));
		case T_CoerceViaIO:
			return cast_through_text_is_safe((CoerceViaIO *) expression);
		case T_CoalesceExpr:
			return all_are_safe(((CoalesceExpr *) expression)->args);
		case T_BoolExpr:
			return all_are_safe(((BoolExpr *) expression)->args);
		case T_BooleanTest:
			return qb_fit_expression_is_safe(
				(Node *) ((BooleanTest *) expression)->arg);
		case T_NullTest:
			return !((NullTest *) expression)->argisrow &&
				   qb_fit_expression_is_safe(
					   (Node *) ((NullTest *) expression)->arg);
		case T_FuncExpr:
		{
			FuncExpr *call = (FuncExpr *) expression;

			return call_is_safe(call->funcid, call->args, call->inputcollid);
		}
		case T_OpExpr:
		case T_DistinctExpr:
		{
			OpExpr *op = (OpExpr *) expression;

			return comparison_is_safe(op->opno, op->args, op->inputcollid) ||
				   (is_builtin(op->opno) &&
					call_is_safe(get_opcode(op->opno), op->args,
								 op->inputcollid));
		}
		case T_ScalarArrayOpExpr:
		{
			ScalarArrayOpExpr *op = (ScalarArrayOpExpr *) expression;

			return comparison_is_safe(op->opno, op->args, op->inputcollid);
		}
		default:
			return false;
	}
}

static bool
is_users_function(Oid function, void *context)
{
	return !is_builtin(function);
}

static bool
reaches_users_code(Node *node, void *context)
{
	if (node == NULL)
		return false;
	return check_functions_in_node(node, is_users_function, NULL) ||
		   expression_tree_walker(node, reaches_users_code, NULL);
}

Node *
qb_fit_fold_if_safe(Node *expression)
{
	/* Folding would run a user's function, or inline it out of sight. */
	if (reaches_users_code(expression, NULL))
		return NULL;
	expression = (Node *) expression_planner((Expr *) expression);
	return qb_fit_expression_is_safe(expression) ? expression : NULL;
}

static int
capped(int64 width)
{
	return width < 0 || width > QB_WIDTH_CEILING ? QB_UNBOUNDED : (int) width;
}

int
qb_fit_type_width(Oid type, int32 typmod)
{
	int length;

	type = getBaseTypeAndTypmod(type, &typmod);
	length = get_typlen(type);
	if (length > 0)
		return length;
	if (type == INETOID || type == CIDROID)
		return sizeof(inet);
	return capped(type_maximum_size(type, typmod));
}

/*
 * Case mapping turns one character into at most three.  In UTF-8 those take at
 * most twice the four bytes that a column's width allows each character.
 */
static int
case_mapped_width(Node *input)
{
	int64 growth = GetDatabaseEncoding() == PG_UTF8 &&
						   IsA(qb_fit_strip_relabels(input), Var)
					   ? 2
					   : 3;

	return capped(growth * qb_fit_max_width(input));
}

static int
call_width(const FuncExpr *call)
{
	const QbSafeFunction *safe = find_safe_function(call->funcid);
	int input;
	int64 counted;

	switch (safe != NULL ? safe->width : QB_WIDTH_OF_TYPE)
	{
		case QB_WIDTH_OF_TYPE:
			break;
		case QB_WIDTH_OF_INPUT:
			return qb_fit_max_width(linitial(call->args));
		case QB_WIDTH_CASE:
			return case_mapped_width(linitial(call->args));
		case QB_WIDTH_COUNT:
			input = qb_fit_max_width(linitial(call->args));
			if (!call_is_safe(call->funcid, call->args, call->inputcollid))
				return input;
			counted = DatumGetInt32(llast_node(Const, call->args)->constvalue);
			counted = VARHDRSZ + counted * pg_database_encoding_max_length();
			return capped(input == QB_UNBOUNDED ? counted
												: Min(input, counted));
		case QB_WIDTH_MD5:
			return QB_MD5_WIDTH;
		case QB_WIDTH_INTEGER:
			return QB_INT8_AS_NUMERIC_WIDTH;
	}
	return qb_fit_type_width(call->funcresulttype, -1);
}

static int
widest_of(List *expressions)
{
	int widest = 0;

	foreach_ptr(Node, expression, expressions)
	{
		int width = qb_fit_max_width(expression);

		if (width == QB_UNBOUNDED)
			return QB_UNBOUNDED;
		widest = Max(widest, width);
	}
	return widest;
}

int
qb_fit_max_width(Node *expression)
{
	check_stack_depth();
	expression = qb_fit_strip_relabels(expression);

	if (IsA(expression, Var))
		return qb_fit_type_width(exprType(expression), exprTypmod(expression));
	if (IsA(expression, FuncExpr))
		return call_width((FuncExpr *) expression);
	if (IsA(expression, CoalesceExpr))
		return widest_of(((CoalesceExpr *) expression)->args);
	if (is_value(expression) && ((Const *) expression)->constlen == -1)
		return capped(
			VARSIZE(PG_DETOAST_DATUM(((Const *) expression)->constvalue)));
	return qb_fit_type_width(exprType(expression), -1);
}
