/*
 * links.c
 *	  Which of a job's statements and optimizations have to do with each other.
 */
#include "postgres.h"

#include "base/compat.h"
#include "base/settings.h"
#include "base/table.h"
#include "worker/links.h"

void
qb_links_prepare(QbCycle *cycle)
{
	cycle->statements_by_table = qb_multimap_create();
	foreach_ptr(QbStatement, statement, cycle->statements)
	{
		if (list_length(statement->patterns) == QB_MAX_PATTERNS)
			cycle->sprawling = lappend(cycle->sprawling, statement);
		foreach_oid(relid, qb_statement_tables(statement))
			qb_multimap_add(cycle->statements_by_table, relid, statement);
	}
}

List *
qb_links_served(const QbCycle *cycle, const QbOptimization *optimization)
{
	List *served = NIL;

	foreach_ptr(
		QbStatement, statement,
		qb_multimap_get(cycle->statements_by_table, optimization->relid))
		if (qb_shapes_contain(&optimization->serves, statement->key.shape))
			served = lappend(served, statement);
	foreach_ptr(QbStatement, statement, cycle->sprawling)
		if (qb_shapes_contain(&optimization->serves, statement->key.shape))
			served = list_append_unique_ptr(served, statement);
	return served;
}

List *
qb_links_affected(const QbCycle *cycle, List *optimizations)
{
	List *statements = NIL;
	List *tables = NIL;

	foreach_ptr(QbOptimization, optimization, optimizations)
	{
		tables = list_append_unique_oid(tables, optimization->relid);
		statements = list_concat_unique_ptr(
			statements, qb_links_served(cycle, optimization));
	}
	foreach_oid(relid, tables)
		statements = list_concat_unique_ptr(
			statements, qb_multimap_get(cycle->statements_by_table, relid));
	list_sort(statements, qb_statement_most_time_first);
	return statements;
}

List *
qb_links_serving(const QbCycle *cycle, const QbStatement *statement)
{
	List *serving = NIL;

	foreach_ptr(QbOptimization, optimization,
				qb_registry_around(cycle->registry, statement))
		if (qb_shapes_contain(&optimization->serves, statement->key.shape))
			serving = lappend(serving, optimization);
	return serving;
}

List *
qb_links_companions(const QbCycle *cycle, const QbOptimization *optimization)
{
	List *companions = NIL;

	foreach_ptr(QbStatement, statement, qb_links_served(cycle, optimization))
		companions = list_concat_unique_ptr(
			companions, qb_links_serving(cycle, statement));
	return list_delete_ptr(companions, (void *) optimization);
}

QbOptimization *
qb_links_plan_rule(const QbCycle *cycle, const QbStatement *statement)
{
	foreach_ptr(QbOptimization, optimization,
				qb_links_serving(cycle, statement))
		if (optimization->kind == QB_KIND_PLAN &&
			optimization->state == QB_STATE_ACTIVE)
			return optimization;
	return NULL;
}

bool
qb_links_can_tell(const QbCycle *cycle, const QbOptimization *optimization)
{
	QbShapes known = {0};
	double rows = 0;

	foreach_ptr(QbStatement, statement, qb_links_served(cycle, optimization))
		qb_shapes_add(&known, statement->key.shape);

	qb_step_begin();
	foreach_oid(leaf, qb_table_leaves(optimization->relid))
		rows += qb_table_catalog_rows(leaf);
	qb_step_commit();
	return known.count == optimization->serves.count && rows >= qb_min_rows;
}
