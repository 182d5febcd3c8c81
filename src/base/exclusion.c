/*
 * exclusion.c
 *	  The syntax and meaning of query_booster.exclude.
 *
 * An entry is "schema.table", or one name, which may be either.  Outside
 * double quotes, case is ignored, * and % stand for any characters, and ? for
 * one.  In doubt a pattern matches more, since excluding is the safe side.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "lib/stringinfo.h"
#include "parser/scansup.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "base/compat.h"
#include "base/exclusion.h"

typedef struct NamePattern
{
	char *like; /* for LIKE; NULL if the name was left out */
	bool exact_case;
} NamePattern;

typedef struct Exclusion
{
	NamePattern schema;
	NamePattern name;
} Exclusion;

static void
skip_spaces(const char **input)
{
	while (scanner_isspace(**input))
		(*input)++;
}

static const char *
parse_name(const char **input, NamePattern *pattern)
{
	StringInfoData like;
	bool quoted = false;
	const char *next;

	initStringInfo(&like);
	pattern->exact_case = false;
	skip_spaces(input);
	for (next = *input; *next != '\0'; next++)
	{
		if (!quoted && (strchr(",.;", *next) || scanner_isspace(*next)))
			break;

		if (*next == '"' && quoted && next[1] == '"')
			appendStringInfoChar(&like, *next++);
		else if (*next == '"')
		{
			quoted = !quoted;
			pattern->exact_case = true;
		}
		else if (!quoted && strchr("*%?", *next))
			appendStringInfoChar(&like, *next == '?' ? '_' : '%');
		else if (!quoted && *next == '\'')
			return "Names are quoted with double quotes, not single ones.";
		else if (strchr("%_\\", *next))
			appendStringInfo(&like, "\\%c", *next);
		else
			appendStringInfoChar(&like, *next);
	}
	if (quoted)
		return "A double quote is not closed.";
	if (like.len == 0)
		return "A name is missing.";

	pattern->like = like.data;
	*input = next;
	skip_spaces(input);
	return NULL;
}

const char *
qb_exclusion_parse(const char *input, List **exclusions)
{
	*exclusions = NIL;
	for (skip_spaces(&input); *input != '\0'; skip_spaces(&input))
	{
		Exclusion *exclusion = palloc0(sizeof(Exclusion));
		const char *fault = parse_name(&input, &exclusion->name);

		if (fault == NULL && *input == '.')
		{
			input++;
			exclusion->schema = exclusion->name;
			fault = parse_name(&input, &exclusion->name);
		}
		if (fault != NULL)
			return fault;

		if (*input == '.')
			return "An entry has at most two parts, as in schema.table.";
		if (*input == ',' || *input == ';')
			input++;
		else if (*input != '\0')
			return "Entries must be separated by commas.";
		*exclusions = lappend(*exclusions, exclusion);
	}
	return NULL;
}

static bool
name_matches(const NamePattern *pattern, const char *name)
{
	return DatumGetBool(DirectFunctionCall2Coll(
		pattern->exact_case ? textlike : texticlike, C_COLLATION_OID,
		CStringGetTextDatum(name), CStringGetTextDatum(pattern->like)));
}

bool
qb_exclusion_matches(List *exclusions, Oid relid)
{
	char *table = get_rel_name(relid);
	char *schema = get_namespace_name(get_rel_namespace(relid));

	if (table == NULL || schema == NULL)
		return false;

	foreach_ptr(Exclusion, exclusion, exclusions)
	{
		bool names_table = name_matches(&exclusion->name, table);

		if (exclusion->schema.like != NULL
				? names_table && name_matches(&exclusion->schema, schema)
				: names_table || name_matches(&exclusion->name, schema))
			return true;
	}
	return false;
}
