/*
 * variables.c
 *	  Turning a function's statement into one that runs by itself.
 *
 * Only parse analysis knows which names are variables: planning folds their
 * values in.  So each backend keeps a bounded cache of where they are, by the
 * statement's text.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/memutils.h"

#include "base/compat.h"
#include "capture/variables.h"
#include "workload/statement.h"
#include "workload/token.h"

#define CACHE_SETS 1024
#define CACHE_WAYS 4

typedef struct Reference
{
	int location;
	int param_id;
	Oid type;
	bool field_selected; /* the variable is a row, and a field is taken */
} Reference;

typedef struct Note
{
	uint64 text_hash;
	const void *owner; /* the parser hooks' state; only ever compared */
	bool bare_select;  /* it has no FROM and no set operation */
	int count;
	Reference references[FLEXIBLE_ARRAY_MEMBER]; /* by location */
} Note;

/* The most recently used comes first. */
typedef struct NoteSet
{
	Note *notes[CACHE_WAYS];
} NoteSet;

static MemoryContext cache_context;
static NoteSet *cache;

/* Returns 0 for a statement that is too long to be an exemplar. */
static uint64
hash_text(const char *source, int location, int length)
{
	QbTokenizer tokens;
	ptrdiff_t bytes;

	qb_token_begin(&tokens, source, location, length);
	bytes = tokens.end - tokens.token.start;
	if (bytes > QB_MAX_EXEMPLAR_BYTES)
		return 0;
	return hash_bytes_extended((const unsigned char *) tokens.token.start,
							   (int) bytes, tokens.token.start - source);
}

static bool
find_references(Node *node, void *references)
{
	bool field_selected = false;

	if (node == NULL || stack_is_too_deep())
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, find_references, references,
								 0);

	if (IsA(node, FieldSelect) && IsA(((FieldSelect *) node)->arg, Param))
	{
		field_selected = true;
		node = (Node *) ((FieldSelect *) node)->arg;
	}
	if (IsA(node, Param))
	{
		const Param *param = (Param *) node;
		Reference reference = {param->location, param->paramid,
							   param->paramtype, field_selected};

		if (param->paramkind == PARAM_EXTERN && param->location >= 0)
			appendBinaryStringInfo(references, (char *) &reference,
								   sizeof(reference));
		return false;
	}
	return expression_tree_walker(node, find_references, references);
}

static int
by_location(const void *a, const void *b)
{
	return ((const Reference *) a)->location -
		   ((const Reference *) b)->location;
}

/* Put note first, in place of the one at way. */
static void
promote(NoteSet *set, int way, Note *note)
{
	for (; way > 0; way--)
		set->notes[way] = set->notes[way - 1];
	set->notes[0] = note;
}

static bool
same_references(const Note *a, const Note *b)
{
	if (a->text_hash != b->text_hash || a->count != b->count)
		return false;
	for (int i = 0; i < a->count; i++)
	{
		if (a->references[i].param_id != b->references[i].param_id ||
			a->references[i].type != b->references[i].type)
			return false;
	}
	return true;
}

static void
remember(Note *note)
{
	NoteSet *set = &cache[note->text_hash % CACHE_SETS];
	int way = 0;

	while (way < CACHE_WAYS - 1 && set->notes[way] != NULL &&
		   !same_references(set->notes[way], note))
		way++;
	if (set->notes[way] != NULL)
		pfree(set->notes[way]);
	promote(set, way, note);
}

void
qb_variables_note(const ParseState *parse, Query *query)
{
	StringInfoData references;
	uint64 text_hash;
	Note *note;

	if (query->commandType == CMD_UTILITY ||
		(query->rtable == NIL && !query->hasSubLinks))
		return;
	text_hash =
		hash_text(parse->p_sourcetext, query->stmt_location, query->stmt_len);
	if (text_hash == 0)
		return;

	if (cache == NULL)
	{
		cache_context =
			AllocSetContextCreate(TopMemoryContext, "query_booster variables",
								  ALLOCSET_DEFAULT_SIZES);
		cache = MemoryContextAllocZero(cache_context,
									   CACHE_SETS * sizeof(NoteSet));
	}

	initStringInfo(&references);
	find_references((Node *) query, &references);
	note = MemoryContextAlloc(cache_context,
							  offsetof(Note, references) + references.len);
	note->text_hash = text_hash;
	note->owner = parse->p_ref_hook_state;
	note->bare_select = query->rtable == NIL;
	note->count = references.len / (int) sizeof(Reference);
	memcpy(note->references, references.data, references.len);
	qsort(note->references, note->count, sizeof(Reference), by_location);
	pfree(references.data);
	remember(note);
}

ParamExternData
qb_variables_fetch(ParamListInfo params, int id)
{
	ParamExternData value = {.isnull = true};

	if (params == NULL || id > params->numParams)
		return value;

	/* A speculative fetch gives no value where a real one would raise. */
	if (params->paramFetch != NULL)
		return *params->paramFetch(params, id, true, &value);
	return params->params[id - 1];
}

static bool
fits_params(const Note *note, ParamListInfo params)
{
	for (int i = 0; i < note->count; i++)
	{
		const Reference *reference = &note->references[i];

		if (qb_variables_fetch(params, reference->param_id).ptype !=
			reference->type)
			return false;
	}
	return note->count > 0 || params == NULL || params->paramFetch == NULL;
}

/* Two functions may have one text, with their variables in other places. */
static const Note *
recall(const QueryDesc *query)
{
	const PlannedStmt *plan = query->plannedstmt;
	uint64 text_hash =
		hash_text(query->sourceText, plan->stmt_location, plan->stmt_len);
	NoteSet *set = &cache[text_hash % CACHE_SETS];
	int best = -1;

	for (int way = 0; way < CACHE_WAYS && set->notes[way] != NULL; way++)
	{
		const Note *note = set->notes[way];

		if (note->text_hash == text_hash && fits_params(note, query->params) &&
			(best < 0 || (query->params != NULL &&
						  note->owner == query->params->parserSetupArg)))
			best = way;
	}
	if (best < 0)
		return NULL;

	promote(set, best, set->notes[best]);
	return set->notes[0];
}

/*
 * Move past a name such as a.b.c or a.*.  Returns the start of its last dot,
 * or NULL, and sets *end to the end of the name.
 */
static const char *
skip_name(QbTokenizer *tokens, const char **end)
{
	const char *last_dot = NULL;

	for (;;)
	{
		*end = tokens->token.start + tokens->token.length;
		qb_token_next(tokens);
		if (!qb_token_is_symbol(&tokens->token, '.'))
			return last_dot;
		last_dot = tokens->token.start;
		qb_token_next(tokens);
	}
}

/*
 * If this is PL/pgSQL's "target := value" or "target = value", skip to value.
 */
static void
skip_assignment_target(QbTokenizer *tokens, bool starts_with_reference)
{
	QbTokenizer ahead = *tokens;
	const char *end;

	if (ahead.token.kind == QB_TOKEN_SYMBOL ||
		ahead.token.kind == QB_TOKEN_CONSTANT)
		return;
	skip_name(&ahead, &end);
	while (ahead.token.kind != QB_TOKEN_END &&
		   (ahead.depth > 0 || qb_token_is_symbol(&ahead.token, ']')))
		qb_token_next(&ahead);

	if (qb_token_is_symbol(&ahead.token, ':'))
		qb_token_next(&ahead);
	else if (starts_with_reference)
		return;
	if (qb_token_is_symbol(&ahead.token, '='))
	{
		qb_token_next(&ahead);
		*tokens = ahead;
	}
}

/* Append $n for the variable at the current token.  Returns its end. */
static const char *
replace_variable(StringInfo text, QbTokenizer *tokens,
				 const Reference *reference, List **param_ids)
{
	const char *end;
	const char *last_dot = skip_name(tokens, &end);
	QbTokenizer ahead = *tokens;
	int number = 1;

	*param_ids = list_append_unique_int(*param_ids, reference->param_id);
	while (list_nth_int(*param_ids, number - 1) != reference->param_id)
		number++;

	/* In a.b the field is part of the name; in (f.a).b it is not. */
	qb_token_next(&ahead);
	if (last_dot != NULL &&
		(end[-1] == '*' || (reference->field_selected &&
							!(qb_token_is_symbol(&tokens->token, ')') &&
							  qb_token_is_symbol(&ahead.token, '.')))))
	{
		appendStringInfo(text, "($%d)", number);
		return last_dot;
	}

	/* The name may have been in quotes, right after a keyword. */
	if (text->len > 0 && isalnum((unsigned char) text->data[text->len - 1]))
		appendStringInfoChar(text, ' ');
	appendStringInfo(text, "$%d", number);
	if (tokens->token.start == end && tokens->token.kind == QB_TOKEN_WORD)
		appendStringInfoChar(text, ' ');
	return end;
}

char *
qb_variables_rewrite(const QueryDesc *query, List **param_ids)
{
	const Note *note = cache != NULL ? recall(query) : NULL;
	const char *source = query->sourceText;
	const Reference *reference;
	const char *copied;
	QbTokenizer tokens;
	StringInfoData text;

	if (note == NULL)
		return NULL;

	initStringInfo(&text);
	qb_token_begin(&tokens, source, query->plannedstmt->stmt_location,
				   query->plannedstmt->stmt_len);
	if (!qb_token_starts_query(&tokens.token) ||
		(note->bare_select && qb_token_is_symbol(&tokens.token, '(')))
	{
		/* PL/pgSQL runs an expression as the target list of a SELECT. */
		skip_assignment_target(&tokens,
							   note->count > 0 &&
								   source + note->references[0].location ==
									   tokens.token.start);
		appendStringInfoString(&text, "SELECT ");
	}

	copied = tokens.token.start;
	for (reference = note->references; tokens.token.kind != QB_TOKEN_END;)
	{
		if (reference == note->references + note->count ||
			source + reference->location > tokens.token.start)
			qb_token_next(&tokens);
		else if (source + reference->location < tokens.token.start)
			reference++;
		else
		{
			appendBinaryStringInfo(&text, copied,
								   (int) (tokens.token.start - copied));
			copied = replace_variable(&text, &tokens, reference, param_ids);
		}
	}
	appendBinaryStringInfo(&text, copied, (int) (tokens.token.start - copied));
	return text.data;
}
