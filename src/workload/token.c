/*
 * token.c
 *	  Splitting SQL text into tokens.
 *
 * Each skip_ function takes the first byte of something and returns the byte
 * after it, or end if it is never closed.
 */
#include "postgres.h"

#include "parser/parser.h"

#include "workload/token.h"

/* ORDER BY 100 is more likely to be a value than a column's position. */
#define MAX_POSITION_DIGITS 2

static inline bool
is_digit(char c)
{
	return c >= '0' && c <= '9';
}

static inline bool
is_letter(char c)
{
	return ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || c == '_' ||
		   IS_HIGHBIT_SET(c);
}

static inline bool
starts_with(const char *p, const char *end, char first, char second)
{
	return p[0] == first && p + 1 < end && p[1] == second;
}

static const char *
skip_block_comment(const char *p, const char *end)
{
	int depth = 0;

	while (p < end)
	{
		if (starts_with(p, end, '/', '*'))
		{
			depth++;
			p += 2;
		}
		else if (starts_with(p, end, '*', '/'))
		{
			p += 2;
			if (--depth == 0)
				break;
		}
		else
			p++;
	}
	return p;
}

static inline const char *
skip_space(const char *p, const char *end)
{
	while (p < end)
	{
		if ((unsigned char) *p <= ' ')
			p++;
		else if (starts_with(p, end, '-', '-'))
		{
			while (p < end && *p != '\n' && *p != '\r')
				p++;
		}
		else if (starts_with(p, end, '/', '*'))
			p = skip_block_comment(p, end);
		else
			break;
	}
	return p;
}

/* Does an odd number of backslashes, none before start, come before p? */
static bool
is_escaped(const char *p, const char *start)
{
	bool escaped = false;

	for (; p > start && p[-1] == '\\'; p--)
		escaped = !escaped;
	return escaped;
}

static const char *
skip_quoted(const char *p, const char *end, bool backslash_escapes)
{
	char quote = *p++;
	const char *next;

	while ((next = memchr(p, quote, end - p)) != NULL)
	{
		if (backslash_escapes && is_escaped(next, p))
			p = next + 1;
		else if (starts_with(next, end, quote, quote))
			p = next + 2;
		else
			return next + 1;
	}
	return end;
}

/* A string may go on in further quotes, with the same escapes. */
static const char *
skip_string(const char *p, const char *end, bool backslash_escapes)
{
	for (;;)
	{
		const char *after = skip_quoted(p, end, backslash_escapes);

		p = skip_space(after, end);
		if (p == end || *p != '\'')
			return after;
	}
}

/* Returns p itself if the dollar sign opens no string. */
static const char *
skip_dollar_string(const char *p, const char *end)
{
	const char *q = p + 1;
	ptrdiff_t tag_length;

	while (q < end && (is_letter(*q) || is_digit(*q)))
		q++;
	if (q == end || *q != '$')
		return p;

	for (tag_length = ++q - p; end - q >= tag_length; q++)
	{
		if (*q == '$' && memcmp(q, p, tag_length) == 0)
			return q + tag_length;
	}
	return end;
}

static inline bool
starts_number(const char *p, const char *end)
{
	return p < end &&
		   (is_digit(*p) || (*p == '.' && p + 1 < end && is_digit(p[1])));
}

/* Letters cover exponents, other bases and digit separators. */
static const char *
skip_number(const char *p, const char *end)
{
	for (p++; p < end; p++)
	{
		bool exponent_sign = (*p == '-' || *p == '+') &&
							 (p[-1] | 0x20) == 'e' &&
							 starts_number(p + 1, end);

		if (!is_digit(*p) && !is_letter(*p) && *p != '.' && !exponent_sign)
			break;
	}
	return p;
}

bool
qb_token_is_one_of(const QbToken *token, const char *const *words,
				   size_t count)
{
	for (size_t i = 0; i < count; i++)
	{
		if (qb_token_is_word(token, words[i]))
			return true;
	}
	return false;
}

/* After this token, is a minus a sign and not a subtraction? */
static bool
expects_operand(const QbToken *token)
{
	static const char *const words[] = {"select", "where", "and",	  "or",
										"when",	  "then",  "between", "else"};

	if (token->kind == QB_TOKEN_SYMBOL)
		return *token->start != ')' && *token->start != ']';
	return qb_token_is_one_of(token, words, lengthof(words));
}

/* Reads a word, or a string or name that has a prefix. */
static const char *
read_word(QbTokenizer *tokens, const QbToken *previous)
{
	QbToken *token = &tokens->token;
	const char *end = tokens->end;
	const char *p = token->start + 1;
	char first = (char) (*token->start | 0x20);

	token->kind = QB_TOKEN_CONSTANT;
	if (p < end && *p == '\'' && strchr("ebxn", first) != NULL)
		return skip_string(p, end, first == 'e' || tokens->backslash_escapes);
	if (first == 'u' && p < end && starts_with(p, end, '&', '\''))
		return skip_string(p + 1, end, false);

	while (p < end && (is_letter(*p) || is_digit(*p) || *p == '$'))
		p++;
	token->kind = QB_TOKEN_WORD;
	token->length = (int) (p - token->start);

	if ((first == 't' && qb_token_is_word(token, "true")) ||
		(first == 'f' && qb_token_is_word(token, "false")) ||
		(first == 'n' && qb_token_is_word(token, "null")))
	{
		if (!qb_token_is_word(previous, "is") &&
			!qb_token_is_word(previous, "not"))
			token->kind = QB_TOKEN_CONSTANT;
	}
	else if (first == 'b' && qb_token_is_word(token, "by"))
		tokens->by_depth = tokens->depth;
	else if (tokens->by_depth == tokens->depth &&
			 (qb_token_is_word(token, "select") ||
			  qb_token_is_word(token, "returning") ||
			  qb_token_is_word(token, "set")))
		tokens->by_depth = -1;
	return p;
}

static const char *
read_number(QbTokenizer *tokens, const QbToken *previous)
{
	QbToken *token = &tokens->token;
	const char *p = skip_number(token->start, tokens->end);

	token->kind = QB_TOKEN_CONSTANT;
	if (tokens->by_depth == tokens->depth &&
		p - token->start <= MAX_POSITION_DIGITS &&
		(qb_token_is_word(previous, "by") ||
		 qb_token_is_symbol(previous, ',')))
		token->kind = QB_TOKEN_POSITION;
	return p;
}

/* Reads whatever starts with neither a letter nor a digit. */
static const char *
read_punctuation(QbTokenizer *tokens, const QbToken *previous)
{
	QbToken *token = &tokens->token;
	const char *end = tokens->end;
	const char *p = token->start;

	token->kind = QB_TOKEN_CONSTANT;
	switch (*p)
	{
		case '\'':
			return skip_string(p, end, tokens->backslash_escapes);
		case '"':
			token->kind = QB_TOKEN_QUOTED_NAME;
			return skip_quoted(p, end, false);
		case '$':
			if (p + 1 < end && is_digit(p[1]))
			{
				token->kind = QB_TOKEN_PARAM;
				for (p++; p < end && is_digit(*p);)
					p++;
				return p;
			}
			p = skip_dollar_string(p, end);
			if (p != token->start)
				return p;
			break;
		case '-':
			if (starts_number(p + 1, end) && expects_operand(previous))
				return skip_number(p + 1, end);
			break;
		case '(':
		case '[':
			tokens->depth++;
			break;
		case ')':
		case ']':
			if (tokens->by_depth == tokens->depth)
				tokens->by_depth = -1;
			if (tokens->depth > 0)
				tokens->depth--;
			break;
		case ';':
			token->kind = QB_TOKEN_END;
			return p;
		default:
			break;
	}
	token->kind = QB_TOKEN_SYMBOL;
	return p + 1;
}

void
qb_token_next(QbTokenizer *tokens)
{
	QbToken *token = &tokens->token;
	QbToken previous = *token;
	const char *p = skip_space(previous.start + previous.length, tokens->end);

	token->start = p;
	if (p == tokens->end)
		token->kind = QB_TOKEN_END;
	else if (is_letter(*p))
		p = read_word(tokens, &previous);
	else if (starts_number(p, tokens->end))
		p = read_number(tokens, &previous);
	else
		p = read_punctuation(tokens, &previous);
	token->length = (int) (p - token->start);
}

void
qb_token_begin(QbTokenizer *tokens, const char *source, int location,
			   int length)
{
	const char *start = source != NULL ? source : "";
	size_t limit = location >= 0 && length > 0 ? length : PG_INT32_MAX;

	/* A rule's or a stored function's offsets may be of some other text. */
	if (location > 0)
		start += strnlen(start, location);

	tokens->token = (QbToken){QB_TOKEN_END, start, 0};
	tokens->end = start + strnlen(start, limit);
	tokens->depth = 0;
	tokens->by_depth = -1;
	tokens->backslash_escapes = !standard_conforming_strings;
	qb_token_next(tokens);
}

static void
skip_past_word(QbTokenizer *tokens, const char *word)
{
	while (tokens->token.kind != QB_TOKEN_END &&
		   !qb_token_is_word(&tokens->token, word))
		qb_token_next(tokens);
	qb_token_next(tokens);
}

bool
qb_token_starts_query(const QbToken *token)
{
	static const char *const words[] = {"select", "insert", "update", "delete",
										"merge",  "with",	"values", "table"};

	return qb_token_is_symbol(token, '(') ||
		   qb_token_is_one_of(token, words, lengthof(words));
}

/* A bracket after EXPLAIN holds either options or the query itself. */
static bool
at_explain_options(const QbTokenizer *tokens)
{
	QbTokenizer ahead = *tokens;

	if (!qb_token_is_symbol(&ahead.token, '('))
		return false;
	qb_token_next(&ahead);
	return !qb_token_starts_query(&ahead.token);
}

void
qb_token_skip_wrapper(QbTokenizer *tokens)
{
	const QbToken *token = &tokens->token;

	if (qb_token_is_word(token, "explain"))
	{
		qb_token_next(tokens);
		if (at_explain_options(tokens))
		{
			while (token->kind != QB_TOKEN_END && tokens->depth > 0)
				qb_token_next(tokens);
			qb_token_next(tokens);
		}
		while (qb_token_is_word(token, "analyze") ||
			   qb_token_is_word(token, "analyse") ||
			   qb_token_is_word(token, "verbose"))
			qb_token_next(tokens);
	}

	if (qb_token_is_word(token, "prepare"))
		skip_past_word(tokens, "as");
	else if (qb_token_is_word(token, "declare"))
		skip_past_word(tokens, "for");
}

bool
qb_token_is_value(const QbToken *token)
{
	return token->kind == QB_TOKEN_PARAM ||
		   (token->kind == QB_TOKEN_CONSTANT &&
			(token->length != (int) strlen("null") ||
			 pg_strncasecmp(token->start, "null", token->length) != 0));
}

bool
qb_token_name(const QbToken *token, char name[NAMEDATALEN])
{
	bool quoted = token->kind == QB_TOKEN_QUOTED_NAME;
	int length = token->length - 2 * quoted;

	if ((!quoted && token->kind != QB_TOKEN_WORD) || length < 0)
		return false;

	length = Min(length, NAMEDATALEN - 1);
	for (int i = 0; i < length; i++)
		name[i] = quoted ? token->start[i + 1]
						 : (char) pg_ascii_tolower(token->start[i]);
	name[length] = '\0';
	return true;
}
