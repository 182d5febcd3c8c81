/*
 * shape.c
 *	  A statement's fingerprint, and its text without constants.
 *
 * Marks store the fingerprint, so the arithmetic here must never change.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "mb/pg_wchar.h"

#include "workload/shape.h"
#include "workload/token.h"

/* Lists inside more brackets than this keep their length. */
#define MAX_DEPTH 32

/* The hash of a constant or a parameter. */
#define ANY_VALUE UINT64CONST(0x3f)

/* The text between one pair of brackets, as a list of items. */
typedef struct Level
{
	uint64 hash;
	uint64 hash_before_comma;
	uint64 item;
	uint64 previous_item;
	bool item_has_value;
	bool has_value;
} Level;

uint64
qb_shape_mix(uint64 hash, uint64 value)
{
	hash = (hash + value + 1) * UINT64CONST(0x9e3779b97f4a7c15);
	return hash ^ (hash >> 29);
}

/* A quoted name in lower case hashes like the bare word. */
static uint64
hash_token(const QbToken *token)
{
	const char *p = token->start;
	const char *end = p + token->length;
	bool fold = token->kind == QB_TOKEN_WORD;
	uint64 hash = 0;

	if (token->kind == QB_TOKEN_QUOTED_NAME)
	{
		p++;
		end--;
	}
	for (; p < end; p++)
	{
		unsigned char c = *p;

		if (fold && c >= 'A' && c <= 'Z')
			c += 'a' - 'A';
		hash = (hash ^ c) * UINT64CONST(0x100000001b3);
	}
	return hash;
}

/* An item with a value that repeats the one before it leaves no trace. */
static inline void
add_to_level(Level *level, uint64 hash, bool has_value)
{
	level->hash = qb_shape_mix(level->hash, hash);
	level->item = qb_shape_mix(level->item, hash);
	level->item_has_value |= has_value;
	level->has_value |= has_value;
	if (level->item == level->previous_item && level->item_has_value)
		level->hash = level->hash_before_comma;
}

static void
begin_item(Level *level)
{
	level->previous_item = level->item;
	level->item = 0;
	level->item_has_value = false;
}

static Level *
close_level(Level *level)
{
	add_to_level(level - 1, qb_shape_mix(level->hash, ')'), level->has_value);
	return level - 1;
}

uint64
qb_shape_of(const char *source, int location, int length)
{
	QbTokenizer tokens;
	const QbToken *token = &tokens.token;
	Level levels[MAX_DEPTH];
	Level *level = levels;

	*level = (Level){0};
	qb_token_begin(&tokens, source, location, length);
	qb_token_skip_wrapper(&tokens);
	for (; token->kind != QB_TOKEN_END; qb_token_next(&tokens))
	{
		if (tokens.depth > level - levels && tokens.depth < MAX_DEPTH)
			*++level = (Level){0};
		else if (tokens.depth < level - levels)
			level = close_level(level);
		else if (token->kind == QB_TOKEN_CONSTANT ||
				 token->kind == QB_TOKEN_PARAM)
			add_to_level(level, ANY_VALUE, true);
		else if (qb_token_is_symbol(token, ','))
		{
			level->hash_before_comma = level->hash;
			level->hash = qb_shape_mix(level->hash, ',');
			begin_item(level);
		}
		else
		{
			add_to_level(level, hash_token(token), false);
			if (qb_token_is_word(token, "values"))
				begin_item(level);
		}
	}
	while (level > levels)
		level = close_level(level);

	return level->hash != 0 ? level->hash : 1;
}

uint64
qb_shape_of_constants(const char *source, int location, int length)
{
	QbTokenizer tokens;
	uint64 hash = 0;

	qb_token_begin(&tokens, source, location, length);
	qb_token_skip_wrapper(&tokens);
	for (; tokens.token.kind != QB_TOKEN_END; qb_token_next(&tokens))
	{
		if (tokens.token.kind == QB_TOKEN_CONSTANT)
			hash = qb_shape_mix(hash, hash_token(&tokens.token));
	}
	return hash;
}

static int
last_param_number(QbTokenizer tokens)
{
	long last = 0;

	for (; tokens.token.kind != QB_TOKEN_END; qb_token_next(&tokens))
	{
		if (tokens.token.kind == QB_TOKEN_PARAM)
			last = Max(last, strtol(tokens.token.start + 1, NULL, 10));
	}
	return (int) Min(last, PG_UINT16_MAX);
}

char *
qb_shape_text(const char *source, int location, int length, int max_bytes)
{
	QbTokenizer tokens;
	const QbToken *token = &tokens.token;
	const char *previous_end;
	StringInfoData text;
	int number;

	qb_token_begin(&tokens, source, location, length);
	qb_token_skip_wrapper(&tokens);
	number = last_param_number(tokens);

	initStringInfo(&text);
	for (previous_end = token->start;
		 token->kind != QB_TOKEN_END && text.len < max_bytes;
		 qb_token_next(&tokens))
	{
		if (token->start != previous_end)
			appendStringInfoChar(&text, ' ');
		previous_end = token->start + token->length;

		if (token->kind == QB_TOKEN_CONSTANT)
			appendStringInfo(&text, "$%d", ++number);
		else
			appendBinaryStringInfo(
				&text, token->start,
				Min(token->length, max_bytes + MAX_MULTIBYTE_CHAR_LEN));
	}
	if (text.len > max_bytes)
		text.data[pg_mbcliplen(text.data, text.len, max_bytes)] = '\0';
	return text.data;
}
