/*
 * secrecy.c
 *	  Telling from its text whether a statement's values must stay in memory.
 *
 * A call is doubtful unless its name is listed here.  A value can reach it as
 * an argument, but also as a column of a subquery, a WITH or a function in
 * FROM.  Only a value in a condition, outside any such call, goes nowhere.
 */
#include "postgres.h"

#include "common/keywords.h"

#include "workload/secrecy.h"

/*
 * Built-in functions that take no password or key, and the words of SQL and
 * PL/pgSQL that come before a bracket but are not reserved.  In strcmp order.
 */
/* clang-format off */
static const char *const plain_names[] = {
	"abs", "acos", "age", "array_agg", "array_append", "array_cat",
	"array_dims", "array_fill", "array_length", "array_lower", "array_ndims",
	"array_position", "array_positions", "array_prepend", "array_remove",
	"array_replace", "array_to_json", "array_to_string", "array_upper",
	"ascii", "asin", "atan", "atan2", "avg", "bernoulli", "bit_and",
	"bit_length", "bit_or", "bool_and", "bool_or", "box", "btrim", "by",
	"cardinality", "cbrt", "ceil", "ceiling", "char_length",
	"character_length", "chr", "circle", "clock_timestamp", "concat",
	"concat_ws", "conflict", "copy", "corr", "cos", "count", "covar_pop",
	"covar_samp", "cube", "cume_dist", "current_database", "current_schema",
	"current_setting", "currval", "date", "date_add", "date_bin",
	"date_part", "date_subtract", "date_trunc", "daterange", "degrees",
	"dense_rank", "div", "elsif", "escape", "every", "execute", "exp",
	"filter", "first", "first_value", "floor", "format", "gen_random_uuid",
	"generate_series", "generate_subscripts", "host", "if", "ilike",
	"initcap", "insert", "int4range", "int8range", "isempty", "isfinite",
	"join", "json_agg", "json_array_elements", "json_array_elements_text",
	"json_array_length", "json_build_array", "json_build_object",
	"json_each", "json_each_text", "json_extract_path",
	"json_extract_path_text", "json_object_agg", "json_object_keys",
	"json_populate_record", "json_populate_recordset", "json_strip_nulls",
	"json_to_record", "json_to_recordset", "json_typeof", "jsonb_agg",
	"jsonb_array_elements", "jsonb_array_elements_text",
	"jsonb_array_length", "jsonb_build_array", "jsonb_build_object",
	"jsonb_each", "jsonb_each_text", "jsonb_exists", "jsonb_exists_all",
	"jsonb_exists_any", "jsonb_extract_path", "jsonb_extract_path_text",
	"jsonb_insert", "jsonb_object", "jsonb_object_agg", "jsonb_object_keys",
	"jsonb_path_exists", "jsonb_path_match", "jsonb_path_query",
	"jsonb_path_query_array", "jsonb_path_query_first",
	"jsonb_populate_record", "jsonb_populate_recordset", "jsonb_pretty",
	"jsonb_set", "jsonb_strip_nulls", "jsonb_to_record",
	"jsonb_to_recordset", "jsonb_typeof", "justify_days", "justify_hours",
	"justify_interval", "lag", "last_value", "lead", "left", "length",
	"like", "ln", "log", "log10", "loop", "lower", "lower_inc", "lower_inf",
	"lpad", "ltrim", "make_date", "make_interval", "make_time",
	"make_timestamp", "make_timestamptz", "masklen", "materialized", "max",
	"min", "mod", "mode", "network", "next", "nextval", "now", "nth_value",
	"ntile", "num_nonnulls", "num_nulls", "numrange", "octet_length", "of",
	"operator", "over", "overlaps", "percent_rank", "percentile_cont",
	"percentile_disc", "perform", "pg_advisory_lock",
	"pg_advisory_xact_lock", "pg_backend_pid", "pg_column_size", "pg_sleep",
	"pg_try_advisory_lock", "pg_try_advisory_xact_lock", "pg_typeof",
	"phraseto_tsquery", "pi", "plainto_tsquery", "point", "polygon", "pow",
	"power", "quote_ident", "quote_literal", "radians", "random",
	"range_agg", "rank", "regexp_count", "regexp_like", "regexp_match",
	"regexp_matches", "regexp_replace", "regexp_split_to_array",
	"regexp_split_to_table", "regexp_substr", "repeat", "repeatable",
	"replace", "reverse", "right", "rollup", "round", "row_number",
	"row_to_json", "rpad", "rtrim", "set", "sets", "setweight", "sign",
	"sin", "split_part", "sqrt", "starts_with", "statement_timestamp",
	"stddev", "stddev_pop", "stddev_samp", "string_agg", "string_to_array",
	"string_to_table", "strpos", "substr", "sum", "system", "tan", "text",
	"timestamptz", "timezone", "to_char", "to_date", "to_json", "to_jsonb",
	"to_number", "to_timestamp", "to_tsquery", "to_tsvector",
	"transaction_timestamp", "translate", "trunc", "ts_headline", "ts_rank",
	"ts_rank_cd", "tsrange", "tstzrange", "unnest", "update", "upper",
	"upper_inc", "upper_inf", "var_pop", "var_samp", "variance", "varying",
	"websearch_to_tsquery", "while", "width_bucket", "zone"
};
/* clang-format on */

/* A column this short, as in SELECT 1, tells nothing. */
#define TRIVIAL_DIGITS 2

/* In deeper brackets than these, every value counts as an argument. */
#define MAX_DEPTH 64

/* What a value is there for. */
typedef enum Place
{
	IN_ROW, /* it may become a column of one */
	IN_CONDITION,
	IN_CALL /* a doubtful one */
} Place;

/* What one pass over a statement has found. */
typedef struct Reading
{
	QbOverloadTest is_overloaded;
	bool has_value_in[IN_CALL + 1];
	bool names_function; /* a doubtful one */
	bool passes_arguments;
	bool stores_rows;

	Place places[MAX_DEPTH];	 /* by the depth of brackets */
	bool has_clauses[MAX_DEPTH]; /* so a comma ends a condition */
	bool call_opens;			 /* at the next token */
	bool in_target;				 /* in the name after INTO */
	bool brackets_lead; /* a closing bracket may come before an operand */
} Reading;

static int
compare_names(const void *name, const void *listed)
{
	return strcmp(name, *(const char *const *) listed);
}

static bool
is_plain_name(const QbToken *token, bool is_qualified,
			  QbOverloadTest is_overloaded)
{
	char name[NAMEDATALEN];
	int keyword;

	if (!qb_token_name(token, name))
		return false;

	/* Such a keyword can name a function only in quotes or after a schema. */
	keyword = ScanKeywordLookup(name, &ScanKeywords);
	if (keyword >= 0 && token->kind == QB_TOKEN_WORD && !is_qualified &&
		(ScanKeywordCategories[keyword] == RESERVED_KEYWORD ||
		 ScanKeywordCategories[keyword] == COL_NAME_KEYWORD))
		return true;

	return bsearch(name, plain_names, lengthof(plain_names), sizeof(char *),
				   compare_names) != NULL &&
		   (is_overloaded == NULL || !is_overloaded(name));
}

/* Is a name after this token, and before a bracket, a table's or an alias? */
static bool
precedes_column_list(const Reading *reading, const QbToken *previous)
{
	return reading->in_target || qb_token_is_word(previous, "as") ||
		   qb_token_is_word(previous, "with") ||
		   qb_token_is_word(previous, "recursive") ||
		   (qb_token_is_symbol(previous, ')') && !reading->brackets_lead);
}

/* before holds the two tokens before the name, the nearer first. */
static void
read_name(Reading *reading, const QbTokenizer *tokens, const QbToken *before)
{
	bool is_qualified = qb_token_is_symbol(&before[0], '.');
	bool has_arguments = true;
	bool has_brackets;
	QbTokenizer ahead = *tokens;
	char schema[NAMEDATALEN];

	qb_token_next(&ahead);
	has_brackets = qb_token_is_symbol(&ahead.token, '(');
	if (has_brackets)
	{
		if (precedes_column_list(reading, &before[0]))
			return;
		qb_token_next(&ahead);
		has_arguments = !qb_token_is_symbol(&ahead.token, ')');
	}
	else if (!is_qualified || !qb_token_is_symbol(&before[1], ')'))
		return; /* but (value).name is a call too */

	if ((is_qualified && qb_token_name(&before[1], schema) &&
		 strcmp(schema, "pg_catalog") != 0) ||
		!is_plain_name(&tokens->token, is_qualified, reading->is_overloaded))
	{
		reading->names_function = true;
		reading->passes_arguments |= has_arguments;
		reading->call_opens = has_brackets;
		reading->has_value_in[IN_CALL] |=
			!has_brackets && reading->has_value_in[IN_CONDITION];
	}
}

/* Follow the clauses.  Returns the place of the current token. */
static Place
find_place(Reading *reading, const QbTokenizer *tokens,
		   const QbToken *previous)
{
	static const char *const openers[] = {"where", "on",	 "having",
										  "limit", "offset", "fetch"};
	static const char *const closers[] = {"select", "set",	"values",
										  "join",	"when", "returning"};
	const QbToken *token = &tokens->token;
	int depth = tokens->depth;
	bool call_opens = reading->call_opens;
	Place *place;

	reading->call_opens = false;
	if (depth >= MAX_DEPTH)
		return IN_CALL;

	place = &reading->places[depth];
	if (qb_token_is_symbol(token, '(') || qb_token_is_symbol(token, '['))
	{
		*place = call_opens ? IN_CALL : place[-1];
		reading->has_clauses[depth] = false;
	}
	else if (*place == IN_CALL)
		return IN_CALL;
	else if (qb_token_is_one_of(token, closers, lengthof(closers)))
		*place = IN_ROW;
	else if (qb_token_is_symbol(token, ','))
		*place = reading->has_clauses[depth] ? IN_ROW : *place;
	else if (qb_token_is_one_of(token, openers, lengthof(openers)) &&
			 !qb_token_is_word(previous, "distinct") &&
			 !qb_token_is_symbol(previous, '.'))
	{
		*place = IN_CONDITION;
		reading->has_clauses[depth] = true;
	}
	return *place;
}

static void
read_context(Reading *reading, const QbToken *token, const QbToken *previous)
{
	if (qb_token_is_word(token, "into"))
	{
		reading->in_target = true;
		reading->stores_rows |= qb_token_is_word(previous, "insert") ||
								qb_token_is_word(previous, "merge");
	}
	else if (!qb_token_is_symbol(token, '.') &&
			 !qb_token_is_symbol(previous, '.') &&
			 !qb_token_is_word(previous, "into"))
		reading->in_target = false;

	reading->stores_rows |= qb_token_is_word(token, "set");
	reading->brackets_lead |= qb_token_is_word(token, "operator") ||
							  (qb_token_is_word(token, "on") &&
							   qb_token_is_word(previous, "distinct"));
}

static void
read_statement(Reading *reading, QbTokenizer *tokens)
{
	const QbToken *token = &tokens->token;
	QbToken before[2] = {{QB_TOKEN_END}, {QB_TOKEN_END}};

	reading->places[0] = IN_ROW;
	for (; token->kind != QB_TOKEN_END; qb_token_next(tokens))
	{
		Place place = find_place(reading, tokens, &before[0]);

		read_context(reading, token, &before[0]);
		if (token->kind == QB_TOKEN_WORD ||
			token->kind == QB_TOKEN_QUOTED_NAME)
			read_name(reading, tokens, before);
		else if (qb_token_is_value(token))
			reading->has_value_in[place] |= place != IN_ROW ||
											token->kind == QB_TOKEN_PARAM ||
											token->length > TRIVIAL_DIGITS;
		before[1] = before[0];
		before[0] = *token;
	}
}

static bool
found_secret(const Reading *reading)
{
	return reading->has_value_in[IN_CALL] ||
		   (reading->has_value_in[IN_ROW] &&
			(reading->passes_arguments || reading->stores_rows));
}

bool
qb_secrecy_has_values(const QbExemplar *exemplar)
{
	QbTokenizer tokens;

	for (qb_exemplar_tokens(exemplar, &tokens);
		 tokens.token.kind != QB_TOKEN_END; qb_token_next(&tokens))
	{
		if (qb_token_is_value(&tokens.token))
			return true;
	}
	return false;
}

bool
qb_secrecy_applies(const QbExemplar *exemplar, QbOverloadTest is_overloaded)
{
	Reading reading = {.is_overloaded = is_overloaded};
	QbTokenizer tokens;

	qb_exemplar_tokens(exemplar, &tokens);
	read_statement(&reading, &tokens);
	return found_secret(&reading);
}

bool
qb_secrecy_applies_to_script(const char *script)
{
	Reading reading = {0};
	QbTokenizer tokens;

	for (;; script = tokens.token.start + 1)
	{
		qb_token_begin(&tokens, script, 0, 0);
		read_statement(&reading, &tokens);
		if (tokens.token.start == tokens.end)
			return found_secret(&reading);
	}
}

bool
qb_secrecy_names_function(const char *text, QbOverloadTest is_overloaded)
{
	Reading reading = {.is_overloaded = is_overloaded};
	QbTokenizer tokens;

	qb_token_begin(&tokens, text, 0, 0);
	read_statement(&reading, &tokens);
	return reading.names_function;
}
