/*
 * constants.c
 *	  Who may be given a statement's constants.
 *
 * A constant is as good as a value in the table that it is compared with.  So
 * it takes the right to see others' statements, and to read every row and
 * column of each table that the statement uses.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_class.h"
#include "catalog/pg_namespace.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/parser.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/catcache.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"
#include "utils/syscache.h"

#include "api/constants.h"
#include "api/listing.h"
#include "base/attempt.h"
#include "base/compat.h"
#include "base/table.h"

typedef struct Naming
{
	const QbStatement *statement;
	const QbExemplar *exemplar;
	bool names_hidden;
} Naming;

static bool
may_read(Oid relid)
{
	Oid schema = get_rel_namespace(relid);
	bool is_missing = false;

	return OidIsValid(schema) &&
		   pg_class_aclcheck_ext(relid, GetUserId(), ACL_SELECT,
								 &is_missing) == ACLCHECK_OK &&
		   object_aclcheck(NamespaceRelationId, schema, GetUserId(),
						   ACL_USAGE) == ACLCHECK_OK &&
		   check_enable_rls(relid, InvalidOid, true) != RLS_ENABLED;
}

/* Any relation of that name may be meant, unless the plan showed which. */
static bool
may_read_named(const RangeVar *name, const QbStatement *statement)
{
	CatCList *relations =
		SearchSysCacheList1(RELNAMENSP, CStringGetDatum(name->relname));
	bool is_known = false;
	bool all_readable = true;

	for (int i = 0; i < relations->n_members; i++)
	{
		Form_pg_class form =
			(Form_pg_class) GETSTRUCT(&relations->members[i]->tuple);
		const char *schema = get_namespace_name(form->relnamespace);

		if (name->schemaname != NULL &&
			(schema == NULL || strcmp(schema, name->schemaname) != 0))
			continue;
		is_known |= qb_statement_touches(statement, qb_table_root(form->oid));
		all_readable &= may_read(form->oid);
	}
	ReleaseSysCacheList(relations);
	return is_known || all_readable;
}

static bool
names_hidden_table(Node *node, Naming *naming)
{
	if (node == NULL)
		return false;
	if (IsA(node, CreateTableAsStmt))
		return names_hidden_table(((CreateTableAsStmt *) node)->query, naming);
	if (IsA(node, CopyStmt))
		return names_hidden_table(((CopyStmt *) node)->query, naming);
	if (IsA(node, RangeVar))
		return !may_read_named((RangeVar *) node, naming->statement);
	return raw_expression_tree_walker(node, names_hidden_table, naming);
}

static void
check_names(void *arg)
{
	Naming *naming = arg;
	QbTokenizer tokens;

	qb_exemplar_tokens(naming->exemplar, &tokens);
	SetConfigOption("standard_conforming_strings",
					tokens.backslash_escapes ? "off" : "on", PGC_USERSET,
					PGC_S_SESSION);

	/* The parser's notices quote the text. */
	SetConfigOption("client_min_messages", "error", PGC_USERSET,
					PGC_S_SESSION);
	SetConfigOption("escape_string_warning", "off", PGC_USERSET,
					PGC_S_SESSION);

	foreach_node(RawStmt, raw,
				 raw_parser(naming->exemplar->text, RAW_PARSE_DEFAULT))
		naming->names_hidden |= names_hidden_table(raw->stmt, naming);
}

bool
qb_constants_may_see(const QbStatement *statement)
{
	Naming naming = {.statement = statement};
	QbAttempt attempt = {.roll_back = true};

	if (!qb_listing_may_see_all())
		return false;
	if (has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_DATA) &&
		has_bypassrls_privilege(GetUserId()))
		return true;

	/* With this many, some of its tables may have gone unrecorded. */
	if (list_length(statement->patterns) == QB_MAX_PATTERNS)
		return false;
	foreach_oid(relid, qb_statement_tables(statement))
	{
		if (!may_read(relid))
			return false;
	}

	/*
	 * The patterns lack views, catalogs, foreign joins and what the planner
	 * found needless.  All exemplars have one shape, and so the same names.
	 */
	if (statement->exemplars == NIL || IsInParallelMode())
		return false;
	naming.exemplar = linitial(statement->exemplars);
	return qb_attempt_run(&attempt, check_names, &naming) &&
		   !naming.names_hidden;
}
