/*
 * redact.c
 *	  Taking out of an exemplar what a replay does not need.
 *
 * A replay does only a write's reading.  It drops each value that is to be
 * stored, unless that has a subquery, so here such a value becomes NULL.
 * Comments go too, and whatever follows the statement.  What this cannot take
 * out of a write is left to secrecy.c.
 */
#include "postgres.h"

#include "lib/stringinfo.h"

#include "base/compat.h"
#include "workload/redact.h"
#include "workload/secrecy.h"
#include "workload/shape.h"

typedef struct Redactor
{
	QbTokenizer tokens;
	QbToken previous;
	StringInfoData text;
	Bitmapset *params;
	bool in_merge;
} Redactor;

/* An expression that starts at the current token. */
typedef struct Expression
{
	const char *next; /* where the token after it starts */
	bool has_value;
	bool has_query;
	bool has_operator; /* outside brackets, and not a cast's colon */
} Expression;

static bool
at_end(const Redactor *redactor, int depth)
{
	return redactor->tokens.token.kind == QB_TOKEN_END ||
		   redactor->tokens.depth < depth;
}

/* After a dot, a keyword is a name. */
static bool
at_word(const Redactor *redactor, const char *word)
{
	return qb_token_is_word(&redactor->tokens.token, word) &&
		   !qb_token_is_symbol(&redactor->previous, '.');
}

static bool
at_symbol(const Redactor *redactor, char symbol)
{
	return qb_token_is_symbol(&redactor->tokens.token, symbol);
}

static void
skip_token(Redactor *redactor)
{
	redactor->previous = redactor->tokens.token;
	qb_token_next(&redactor->tokens);
}

/* What lies before the current token, or a space if that has a comment. */
static void
copy_gap(Redactor *redactor)
{
	const char *gap = redactor->previous.start + redactor->previous.length;
	int length = (int) (redactor->tokens.token.start - gap);

	if ((int) strspn(gap, " \t\r\n") >= length)
		appendBinaryStringInfo(&redactor->text, gap, length);
	else
		appendStringInfoChar(&redactor->text, ' ');
}

static void
copy_token(Redactor *redactor)
{
	const QbToken *token = &redactor->tokens.token;

	if (token->kind == QB_TOKEN_END)
		return;
	if (token->kind == QB_TOKEN_PARAM)
		redactor->params = bms_add_member(
			redactor->params,
			(int) Min(strtol(token->start + 1, NULL, 10), PG_UINT16_MAX));

	copy_gap(redactor);
	appendBinaryStringInfo(&redactor->text, token->start, token->length);
	skip_token(redactor);
}

static void
copy_until(Redactor *redactor, const char *next)
{
	while (redactor->tokens.token.start < next)
		copy_token(redactor);
}

/* Write NULL in place of the tokens before next. */
static void
blank_until(Redactor *redactor, const char *next)
{
	StringInfo text = &redactor->text;

	copy_gap(redactor);
	if (isalnum((unsigned char) text->data[text->len - 1]))
		appendStringInfoChar(text, ' ');
	appendStringInfoString(text, "NULL");
	while (redactor->tokens.token.start < next)
		skip_token(redactor);
	if (redactor->tokens.token.kind == QB_TOKEN_WORD &&
		redactor->previous.start + redactor->previous.length == next)
		appendStringInfoChar(text, ' ');
}

static bool
ends_item(const Redactor *ahead)
{
	if (at_word(ahead, "from"))
		return !qb_token_is_word(&ahead->previous, "distinct");
	return at_symbol(ahead, ',') || at_word(ahead, "where") ||
		   at_word(ahead, "returning") || at_word(ahead, "when") ||
		   at_word(ahead, "then") || at_word(ahead, "on");
}

static Expression
read_item(const Redactor *redactor, int depth)
{
	Redactor ahead = *redactor;
	const QbToken *token = &ahead.tokens.token;
	Expression item = {0};
	int open_cases = 0;

	for (; !at_end(&ahead, depth); skip_token(&ahead))
	{
		if (ahead.tokens.depth == depth)
		{
			if (open_cases == 0 && ends_item(&ahead))
				break;
			open_cases += at_word(&ahead, "case") - at_word(&ahead, "end");
			item.has_operator |= token->kind == QB_TOKEN_SYMBOL &&
								 strchr(":.)]", *token->start) == NULL;
		}
		item.has_value |= qb_token_is_value(token);
		item.has_query |=
			at_word(&ahead, "select") || at_word(&ahead, "table");
	}
	item.next = token->start;
	return item;
}

static void
redact_item(Redactor *redactor, int depth)
{
	Expression item = read_item(redactor, depth);

	if (item.has_value && !item.has_query)
		blank_until(redactor, item.next);
	else
		copy_until(redactor, item.next);
}

/* Copy a comma, if one comes next. */
static bool
take_comma(Redactor *redactor)
{
	if (!at_symbol(redactor, ','))
		return false;
	copy_token(redactor);
	return true;
}

static void
redact_list(Redactor *redactor, int depth)
{
	do
		redact_item(redactor, depth);
	while (take_comma(redactor));
}

/* From a row's opening bracket to past its closing one. */
static void
redact_row(Redactor *redactor)
{
	int depth = redactor->tokens.depth;

	copy_token(redactor);
	redact_list(redactor, depth);
	if (at_symbol(redactor, ')'))
		copy_token(redactor);
}

static bool
at_row(const Redactor *redactor)
{
	QbTokenizer ahead = redactor->tokens;

	qb_token_next(&ahead);
	return at_symbol(redactor, '(') &&
		   (qb_token_is_symbol(&ahead.token, '(') ||
			!qb_token_starts_query(&ahead.token));
}

/* In a UNION or the like, the rows' values decide which rows there are. */
static bool
rows_are_operand(const Redactor *redactor, int depth)
{
	Redactor ahead = *redactor;

	while (!at_end(&ahead, depth) &&
		   (ahead.tokens.depth > depth ||
			ahead.tokens.token.kind == QB_TOKEN_SYMBOL))
		skip_token(&ahead);
	return at_word(&ahead, "union") || at_word(&ahead, "intersect") ||
		   at_word(&ahead, "except");
}

/* A replay runs the SELECT of an INSERT, but a lone value there does nothing.
 */
static void
redact_select_list(Redactor *redactor, int depth)
{
	do
	{
		const QbToken *token = &redactor->tokens.token;
		Expression item = read_item(redactor, depth);

		if (qb_token_is_value(token) && !item.has_operator)
			blank_until(redactor, token->start + token->length);
		copy_until(redactor, item.next);
	} while (take_comma(redactor));
}

static void
redact_insert(Redactor *redactor)
{
	static const char *const words[] = {"values", "select", "with",
										"on",	  "when",	"returning"};
	int depth = redactor->tokens.depth;

	while (
		!at_end(redactor, depth) &&
		(redactor->tokens.depth > depth ||
		 qb_token_is_symbol(&redactor->previous, '.') ||
		 !qb_token_is_one_of(&redactor->tokens.token, words, lengthof(words))))
		copy_token(redactor);

	if (at_word(redactor, "select"))
	{
		copy_token(redactor);
		redact_select_list(redactor, depth);
	}
	else if (at_word(redactor, "values"))
	{
		copy_token(redactor);
		if (!at_symbol(redactor, '(') || rows_are_operand(redactor, depth))
			return;
		do
			redact_row(redactor);
		while (take_comma(redactor));
	}
}

static void
redact_assignment(Redactor *redactor, int depth)
{
	bool to_row = at_symbol(redactor, '(');

	while (!at_end(redactor, depth) &&
		   (redactor->tokens.depth > depth || !at_symbol(redactor, '=')))
		copy_token(redactor);
	if (at_end(redactor, depth))
		return;
	copy_token(redactor);

	if (to_row && at_word(redactor, "row"))
		copy_token(redactor);
	if (to_row && at_row(redactor))
		redact_row(redactor);
	else
		redact_item(redactor, depth);
}

static void
redact_update(Redactor *redactor)
{
	bool on_conflict = qb_token_is_word(&redactor->previous, "do");
	int depth = redactor->tokens.depth;

	/* Only a table's name comes before SET, or else this is a column's. */
	while (!at_word(redactor, "set"))
	{
		if (at_end(redactor, depth) || at_word(redactor, "from") ||
			at_word(redactor, "end") || at_symbol(redactor, ','))
			return;
		copy_token(redactor);
	}
	copy_token(redactor);
	do
		redact_assignment(redactor, depth);
	while (take_comma(redactor));

	if (on_conflict && at_word(redactor, "where"))
	{
		copy_token(redactor);
		redact_item(redactor, depth);
	}
}

/* From MATCHED to the THEN of a MERGE's clause. */
static void
redact_merge_condition(Redactor *redactor)
{
	do
		copy_token(redactor);
	while (at_word(redactor, "by") || at_word(redactor, "source") ||
		   at_word(redactor, "target"));
	if (at_word(redactor, "and"))
	{
		copy_token(redactor);
		redact_item(redactor, 0);
	}
}

/* These words are not reserved, so it matters what comes before them. */
static bool
at_command(const Redactor *redactor, const char *command)
{
	const QbToken *previous = &redactor->previous;

	return at_word(redactor, command) &&
		   (previous->kind == QB_TOKEN_END ||
			qb_token_is_symbol(previous, '(') ||
			qb_token_is_symbol(previous, ')') ||
			qb_token_is_word(previous, "do") ||
			(redactor->in_merge && qb_token_is_word(previous, "then")));
}

static void
redact_next(Redactor *redactor)
{
	bool at_top = redactor->tokens.depth == 0;

	if (at_command(redactor, "insert"))
		redact_insert(redactor);
	else if (at_command(redactor, "update"))
		redact_update(redactor);
	else if (at_top && redactor->in_merge && at_word(redactor, "matched"))
		redact_merge_condition(redactor);
	else if (at_top && at_word(redactor, "returning"))
	{
		copy_token(redactor);
		redact_list(redactor, 0);
	}
	else
	{
		redactor->in_merge |= at_word(redactor, "into") &&
							  qb_token_is_word(&redactor->previous, "merge");
		copy_token(redactor);
	}
}

/* Of an INSERT that reads no table, only the target is left. */
static void
keep_target(Redactor *redactor)
{
	copy_token(redactor);
	do
	{
		copy_token(redactor);
		copy_token(redactor);
	} while (at_symbol(redactor, '.'));
	appendStringInfoString(&redactor->text, " DEFAULT VALUES");
}

/* The program or file that a COPY writes to may come with a password. */
static void
keep_copied_query(Redactor *redactor)
{
	copy_token(redactor);
	while (!at_end(redactor, 1))
		redact_next(redactor);
	copy_token(redactor);
	appendStringInfoString(&redactor->text, " TO STDOUT");
}

Bitmapset *
qb_redact_text(QbExemplar *exemplar, bool reads_tables)
{
	Redactor redactor = {0};

	qb_exemplar_tokens(exemplar, &redactor.tokens);
	redactor.previous = (QbToken){QB_TOKEN_END, redactor.tokens.token.start};
	initStringInfo(&redactor.text);

	if (!reads_tables && at_word(&redactor, "insert"))
		keep_target(&redactor);
	else if (at_word(&redactor, "copy"))
		keep_copied_query(&redactor);
	else
	{
		while (!at_end(&redactor, 0))
			redact_next(&redactor);
	}
	exemplar->text = redactor.text.data;
	return redactor.params;
}

/* Capture put parameters in the place of their names, so the shapes differ. */
void
qb_redact_mark_variables(QbStatement *statement)
{
	foreach_ptr(QbExemplar, exemplar, statement->exemplars)
		exemplar->secret |=
			exemplar->params != NIL &&
			qb_shape_of(exemplar->text, 0, 0) != statement->key.shape;
}

void
qb_redact_statement(QbStatement *statement)
{
	foreach_ptr(QbExemplar, exemplar, statement->exemplars)
	{
		Bitmapset *used = qb_redact_text(exemplar, statement->patterns != NIL);
		int number = 0;

		foreach_ptr(QbParam, param, exemplar->params)
		{
			if (!bms_is_member(++number, used))
				param->value = NULL;
		}
		exemplar->secret |= qb_secrecy_applies(exemplar, NULL);
	}
}
