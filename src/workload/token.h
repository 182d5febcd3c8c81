/*
 * token.h
 *	  Splitting SQL text into tokens.
 *
 * The server's scanner allocates, warns and raises, so it cannot run a second
 * time inside a user's statement.  This one does none of that, and accepts any
 * bytes.  It only has to tell constants from the rest.
 */
#ifndef QB_WORKLOAD_TOKEN_H
#define QB_WORKLOAD_TOKEN_H

typedef enum QbTokenKind
{
	QB_TOKEN_END, /* of the text, or the statement's semicolon */
	QB_TOKEN_WORD,
	QB_TOKEN_QUOTED_NAME,
	QB_TOKEN_CONSTANT, /* with its sign; also TRUE, FALSE and NULL as values */
	QB_TOKEN_POSITION, /* the 2 of ORDER BY 2 */
	QB_TOKEN_PARAM,
	QB_TOKEN_SYMBOL /* one character */
} QbTokenKind;

typedef struct QbToken
{
	QbTokenKind kind;
	const char *start;
	int length;
} QbToken;

/* Copy it to look ahead. */
typedef struct QbTokenizer
{
	QbToken token; /* the current one */
	const char *end;
	int depth;	  /* of brackets, after the current token */
	int by_depth; /* where an ORDER BY or GROUP BY list is open, or -1 */
	bool
		backslash_escapes; /* in plain strings; at first as the session says */
} QbTokenizer;

/* Start at the first token.  location and length are as in a Query. */
extern void qb_token_begin(QbTokenizer *tokens, const char *source,
						   int location, int length);
extern void qb_token_next(QbTokenizer *tokens);

/* Move past a leading PREPARE ... AS, DECLARE ... FOR or EXPLAIN. */
extern void qb_token_skip_wrapper(QbTokenizer *tokens);

/* Can a SELECT, INSERT, UPDATE, DELETE or MERGE start with this? */
extern bool qb_token_starts_query(const QbToken *token);

/* Is it a parameter, or a constant other than NULL? */
extern bool qb_token_is_value(const QbToken *token);

/* Copy a word in lower case, or a name without its quotes; else false. */
extern bool qb_token_name(const QbToken *token, char name[NAMEDATALEN]);

extern bool qb_token_is_one_of(const QbToken *token, const char *const *words,
							   size_t count);

/* word is in lower case. */
static inline bool
qb_token_is_word(const QbToken *token, const char *word)
{
	return token->kind == QB_TOKEN_WORD &&
		   token->length == (int) strlen(word) &&
		   pg_strncasecmp(token->start, word, token->length) == 0;
}

static inline bool
qb_token_is_symbol(const QbToken *token, char symbol)
{
	return token->kind == QB_TOKEN_SYMBOL && *token->start == symbol;
}

#endif /* QB_WORKLOAD_TOKEN_H */
