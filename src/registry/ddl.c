/*
 * ddl.c
 *	  An optimization as statements that a person can run.
 *
 * Several statements sent as one string, by psql -c or \gexec, form a
 * transaction block.  So only a lone statement may be CONCURRENTLY, and a
 * partitioned table is clustered leaf by leaf.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "lib/stringinfo.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "base/compat.h"
#include "base/table.h"
#include "registry/optimization.h"

static void
append_indexes(StringInfo ddl, const QbOptimization *index, const char *table)
{
	bool concurrently =
		index->overflow_definition == NULL &&
		get_rel_relkind(index->relid) != RELKIND_PARTITIONED_TABLE;

	appendStringInfo(ddl, "CREATE INDEX %sON %s %s;",
					 concurrently ? "CONCURRENTLY " : "", table,
					 index->definition);
	if (index->overflow_definition != NULL)
		appendStringInfo(ddl, "\nCREATE INDEX ON %s %s;", table,
						 index->overflow_definition);
}

static void
append_for_leaf(StringInfo ddl, const QbOptimization *optimization, Oid leaf,
				int position)
{
	const char *table = qb_table_name(leaf);
	const char *schema = get_namespace_name(get_rel_namespace(leaf));
	const char *name =
		psprintf("%s_%d_%d", qb_optimization_kind_name(optimization->kind),
				 optimization->id, position);

	if (table == NULL || schema == NULL)
		return;

	if (optimization->kind == QB_KIND_STATISTICS)
		appendStringInfo(ddl, "CREATE STATISTICS %s %s FROM %s;\n",
						 quote_qualified_identifier(schema, name),
						 optimization->definition, table);
	else
		appendStringInfo(ddl,
						 "CREATE INDEX %s ON %s %s;\n"
						 "CLUSTER %s USING %s;\n"
						 "DROP INDEX %s;\n",
						 name, table, optimization->definition, table, name,
						 quote_qualified_identifier(schema, name));
}

static void
append_settings(StringInfo ddl, const char *settings)
{
	appendStringInfoString(ddl, "SET ");
	for (; *settings != '\0'; settings++)
	{
		if (*settings == ',')
			appendStringInfoString(ddl, "';\nSET ");
		else if (*settings == '=')
			appendStringInfoString(ddl, " = '");
		else
			appendStringInfoChar(ddl, *settings);
	}
	appendStringInfoString(ddl, "';");
}

char *
qb_optimization_ddl(const QbOptimization *optimization)
{
	const char *table = qb_table_name(optimization->relid);
	StringInfoData ddl;
	int position = 0;

	if (table == NULL || optimization->definition[0] == '\0')
		return NULL;

	initStringInfo(&ddl);
	if (QB_KIND_IS_INDEX(optimization->kind))
		append_indexes(&ddl, optimization, table);
	else if (optimization->kind == QB_KIND_PLAN)
		append_settings(&ddl, optimization->definition);
	else
	{
		foreach_oid(leaf, qb_table_leaves(optimization->relid))
			append_for_leaf(&ddl, optimization, leaf, ++position);
		appendStringInfo(&ddl, "ANALYZE %s;", table);
	}
	return ddl.data;
}
