/*
 * origin.c
 *	  Whether a call's values may be a function's arguments.
 *
 * A function can pass its arguments on to its statements in any form, and a
 * trigger's come from rows that its statements do not read.  So all values in
 * the statements of either are secret.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_cast.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "tcop/tcopprot.h"
#include "utils/builtins.h"
#include "utils/catcache.h"
#include "utils/fmgrprotos.h"
#include "utils/syscache.h"

#include "base/compat.h"
#include "capture/origin.h"
#include "workload/secrecy.h"
#include "workload/token.h"

#define OPERATOR_CHARACTERS "+-*/<>=~!@#%^&|`?"

/* Every language, and SPI, adds its line to the context of an error. */
bool
qb_origin_in_function(void)
{
	const ErrorContextCallback *context = error_context_stack;

	return context != NULL && (context->callback != ParamsErrorCallback ||
							   context->previous != NULL);
}

/* Has a user given a function this name, which a built-in one has too? */
static bool
is_overloaded(const char *name)
{
	CatCList *functions =
		SearchSysCacheList1(PROCNAMEARGSNSP, CStringGetDatum(name));
	bool found = false;

	for (int i = 0; i < functions->n_members; i++)
	{
		Form_pg_proc function =
			(Form_pg_proc) GETSTRUCT(&functions->members[i]->tuple);

		found |= function->oid >= FirstNormalObjectId &&
				 function->prokind == PROKIND_FUNCTION;
	}
	ReleaseSysCacheList(functions);
	return found;
}

static bool
depends_on_function(const PlannedStmt *plan, Oid function)
{
	uint32 hash = GetSysCacheHashValue1(PROCOID, ObjectIdGetDatum(function));

	foreach_node(PlanInvalItem, item, plan->invalItems)
	{
		if (item->cacheId == PROCOID && item->hashValue == hash)
			return true;
	}
	return false;
}

/* An operator that indexes support is a search, as with citext or pg_trgm. */
static bool
is_search_operator(Oid operator)
{
	CatCList *uses = SearchSysCacheList1(AMOPOPID, ObjectIdGetDatum(operator));
	bool found = uses->n_members > 0;

	ReleaseSysCacheList(uses);
	return found;
}

/*
 * A plan has no trace of a call that was folded into a constant.  So it is
 * asked only about a name that a built-in operator has too.
 */
static bool
uses_own_operator(const PlannedStmt *plan, const char *name)
{
	CatCList *operators =
		SearchSysCacheList1(OPERNAMENSP, CStringGetDatum(name));
	bool is_built_in = false;
	bool is_own = false;
	bool is_planned = false;

	for (int i = 0; i < operators->n_members; i++)
	{
		Form_pg_operator form =
			(Form_pg_operator) GETSTRUCT(&operators->members[i]->tuple);

		if (form->oprcode < FirstNormalObjectId)
			is_built_in = true;
		else if (!is_search_operator(form->oid) &&
				 !is_search_operator(form->oprcom) &&
				 !is_search_operator(form->oprnegate))
		{
			is_own = true;
			is_planned |= depends_on_function(plan, form->oprcode);
		}
	}
	ReleaseSysCacheList(operators);
	return is_built_in ? is_planned : is_own;
}

/* Is one of the text's operators only a way to call a user's function? */
static bool
calls_through_operator(const PlannedStmt *plan, const char *text)
{
	QbTokenizer tokens;
	const QbToken *token = &tokens.token;

	qb_token_begin(&tokens, text, 0, 0);
	while (token->kind != QB_TOKEN_END)
	{
		const char *start = token->start;
		int length = 0;

		while (token->kind == QB_TOKEN_SYMBOL &&
			   token->start == start + length && length < NAMEDATALEN - 1 &&
			   strchr(OPERATOR_CHARACTERS, *token->start) != NULL)
		{
			length++;
			qb_token_next(&tokens);
		}
		if (length == 0)
			qb_token_next(&tokens);
		else if (uses_own_operator(plan, pnstrdup(start, length)))
			return true;
	}
	return false;
}

/* Is the type named after AS or a colon, or after a schema? */
static bool
names_type(const char *text, Oid type)
{
	HeapTuple tuple = SearchSysCache1(TYPEOID, ObjectIdGetDatum(type));
	QbTokenizer tokens;
	const QbToken *token = &tokens.token;
	char name[NAMEDATALEN];
	bool may_follow = false;
	bool found = false;

	if (!HeapTupleIsValid(tuple))
		return false;
	for (qb_token_begin(&tokens, text, 0, 0);
		 token->kind != QB_TOKEN_END && !found; qb_token_next(&tokens))
	{
		found =
			may_follow && qb_token_name(token, name) &&
			namestrcmp(&((Form_pg_type) GETSTRUCT(tuple))->typname, name) == 0;
		may_follow = qb_token_is_word(token, "as") ||
					 qb_token_is_symbol(token, ':') ||
					 qb_token_is_symbol(token, '.');
	}
	ReleaseSysCache(tuple);
	return found;
}

/* May a cast in the text pass a string to a user's function? */
static bool
calls_through_cast(const char *text)
{
	static const Oid strings[] = {TEXTOID, VARCHAROID, BYTEAOID};
	bool found = false;

	for (size_t s = 0; s < lengthof(strings); s++)
	{
		CatCList *casts = SearchSysCacheList1(CASTSOURCETARGET,
											  ObjectIdGetDatum(strings[s]));

		for (int i = 0; i < casts->n_members && !found; i++)
		{
			Form_pg_cast cast =
				(Form_pg_cast) GETSTRUCT(&casts->members[i]->tuple);

			found = cast->castfunc >= FirstNormalObjectId &&
					names_type(text, cast->casttarget);
		}
		ReleaseSysCacheList(casts);
	}
	return found;
}

/*
 * Is the client running a DO block that calls no function of a user's?  Such a
 * block has no arguments, and its statements are as good as the client's own.
 */
static bool
in_plain_block(void)
{
	QbTokenizer tokens;
	char *words;

	qb_token_begin(&tokens, debug_query_string, 0, 0);
	if (!qb_token_is_word(&tokens.token, "do") ||
		tokens.end - tokens.token.start > QB_MAX_EXEMPLAR_BYTES ||
		DatumGetInt32(DirectFunctionCall1(pg_trigger_depth, 0)) > 0)
		return false;

	/* The body is a string, and what it executes may be in further ones. */
	words = pstrdup(tokens.token.start);
	for (char *next = words; (next = strpbrk(next, "'\"$;-/")) != NULL;)
		*next = ' ';
	return !qb_secrecy_names_function(words, is_overloaded);
}

static bool
has_parameter_values(const QbExemplar *exemplar)
{
	foreach_ptr(QbParam, param, exemplar->params)
	{
		if (param->value != NULL)
			return true;
	}
	return false;
}

bool
qb_origin_is_secret(const QbCall *call, const QbExemplar *exemplar,
					bool is_source)
{
	if (!qb_secrecy_has_values(exemplar))
		return false;
	if (call->in_function && (!is_source || has_parameter_values(exemplar)) &&
		!in_plain_block())
		return true;
	return qb_secrecy_applies(exemplar, is_overloaded) ||
		   calls_through_operator(call->query->plannedstmt, exemplar->text) ||
		   calls_through_cast(exemplar->text);
}
