/*
 * create.c
 *	  Creating our indexes and statistics objects.
 *
 * The server's commands are called below the level at which event triggers
 * fire, since those would run with the worker's rights.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/relation.h"
#include "access/table.h"
#include "access/visibilitymap.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/partition.h"
#include "catalog/pg_class.h"
#include "catalog/pg_statistic_ext.h"
#include "commands/tablespace.h"
#include "commands/vacuum.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_utilcmd.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "advise/fit.h"
#include "base/attempt.h"
#include "base/compat.h"
#include "base/progress.h"
#include "base/table.h"
#include "build/build.h"
#include "build/concurrently.h"
#include "build/object.h"
#include "build/step.h"
#include "registry/key_wrapper.h"
#include "registry/verdict.h"

/* One object to be created on one leaf. */
typedef struct QbPiece
{
	const QbOptimization *optimization;
	Oid leaf;
	bool is_overflow;
	const char *definition;

	/* Filled in with the leaf locked. */
	char *sql;
	Node *statement;
	const char *objection; /* why it would be unsafe */
} QbPiece;

static char *
format_mark(const QbPiece *piece, QbState state)
{
	QbOptimization copy = *piece->optimization;

	copy.state = state;
	return qb_mark_format(&copy, piece->is_overflow);
}

static bool
name_is_taken(Oid catalog_id, Oid name_index, AttrNumber name_column,
			  const char *name)
{
	Relation catalog = table_open(catalog_id, AccessShareLock);
	ScanKeyData key;
	SysScanDesc scan;
	bool taken;

	ScanKeyInit(&key, name_column, BTEqualStrategyNumber, F_NAMEEQ,
				CStringGetDatum(name));
	scan = systable_beginscan(catalog, name_index, true, NULL, 1, &key);
	taken = HeapTupleIsValid(systable_getnext(scan));
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return taken;
}

/* Unique in the database, so that moving a table to any schema cannot fail. */
static char *
choose_name(const QbPiece *piece, const char *columns, const char *label)
{
	char *table = psprintf(QB_NAME_PREFIX "%s", get_rel_name(piece->leaf));
	char *name = makeObjectName(table, columns, label);

	for (int pass = 1;
		 name_is_taken(RelationRelationId, ClassNameNspIndexId,
					   Anum_pg_class_relname, name) ||
		 name_is_taken(StatisticExtRelationId, StatisticExtNameIndexId,
					   Anum_pg_statistic_ext_stxname, name);
		 pass++)
		name = makeObjectName(table, columns, psprintf("%s%d", label, pass));
	return name;
}

/* Add the name of a column, or of the first one in an expression. */
static void
append_column_name(StringInfo names, Oid leaf, const char *column,
				   Node *expression)
{
	List *columns = pull_var_clause(expression, 0);

	if (columns != NIL)
		column =
			get_attname(leaf, linitial_node(Var, columns)->varattno, true);
	appendStringInfo(names, "%s%s", names->len > 0 ? "_" : "",
					 column != NULL ? column : "expr");
}

/* Run the step, which analyzes piece->sql, as the table's owner. */
static bool
try_as_owner(QbAttempt *attempt, QbPiece *piece, void (*step)(void *piece))
{
	attempt->role = qb_table_owner(piece->leaf);
	(void) set_config_option("search_path", "pg_catalog, pg_temp", PGC_USERSET,
							 PGC_S_SESSION, GUC_ACTION_LOCAL, true, 0, false);
	return qb_attempt_run(attempt, step, piece);
}

/* The same, but raise unless the definition suits the table and is safe. */
static void
analyze_as_owner(QbPiece *piece, void (*step)(void *piece))
{
	QbAttempt attempt = {0};

	if (!try_as_owner(&attempt, piece, step))
		ereport(ERROR, errcode(attempt.sqlstate),
				errmsg("the definition does not suit table %s",
					   qb_table_name(piece->leaf)),
				errdetail_log("%s", attempt.message));
	if (piece->objection != NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
				errmsg("cannot build this safely on table %s: %s",
					   qb_table_name(piece->leaf), piece->objection));
}

static void
analyze_index(void *arg)
{
	QbPiece *piece = arg;
	IndexStmt *statement;

	piece->sql = psprintf("CREATE INDEX ON %s %s", qb_table_name(piece->leaf),
						  piece->definition);
	statement = transformIndexStmt(
		piece->leaf, (IndexStmt *) qb_step_parse(piece->sql, T_IndexStmt),
		piece->sql);
	piece->statement = (Node *) statement;
	piece->objection = qb_fit_check_index(piece->leaf, statement);
}

static void
analyze_statistics(void *arg)
{
	QbPiece *piece = arg;
	CreateStatsStmt *statement;

	piece->sql = psprintf("CREATE STATISTICS s %s FROM %s", piece->definition,
						  qb_table_name(piece->leaf));
	statement = transformStatsStmt(
		piece->leaf,
		(CreateStatsStmt *) qb_step_parse(piece->sql, T_CreateStatsStmt),
		piece->sql);
	piece->statement = (Node *) statement;
	foreach_node(StatsElem, element, statement->exprs)
	{
		Node *folded;

		if (element->expr == NULL)
			continue;

		/* It would make every ANALYZE of the table fail. */
		folded = qb_fit_fold_if_safe(element->expr);
		if (folded == NULL)
			piece->objection = "an expression could raise an error";
		else if (qb_fit_shows_values(folded))
			piece->objection =
				"an expression would show a value to every role";
	}
}

/* So that none of them is about to enable row-level security unseen. */
static void
lock_ancestors(Oid leaf)
{
	foreach_oid(ancestor, get_partition_ancestors(leaf))
	{
		if (!ConditionalLockRelationOid(ancestor, AccessShareLock))
			ereport(ERROR, errcode(ERRCODE_LOCK_NOT_AVAILABLE),
					errmsg("could not lock the parent of table %s",
						   qb_table_name(leaf)));
	}
}

/* Returns whether the index has expressions, which need statistics. */
static bool
create_index(QbPiece *piece)
{
	char *table = qb_table_name(piece->leaf);
	Oid tablespace = get_rel_tablespace(piece->leaf);
	StringInfo columns = makeStringInfo();
	IndexStmt *statement;
	bool has_expressions = false;
	Oid index;

	lock_ancestors(piece->leaf);
	analyze_as_owner(piece, analyze_index);

	statement = (IndexStmt *) piece->statement;
	foreach_node(IndexElem, key, statement->indexParams)
	{
		append_column_name(columns, piece->leaf, key->name, key->expr);
		has_expressions |= key->expr != NULL;
	}
	statement->idxname =
		choose_name(piece, columns->data, piece->is_overflow ? "long" : "idx");
	statement->idxcomment = format_mark(piece, QB_STATE_TRIAL);
	statement->tableSpace = get_tablespace_name(
		OidIsValid(tablespace) ? tablespace : MyDatabaseTableSpace);
	statement->concurrent = true;
	qb_key_wrapper_apply(piece->leaf, statement);

	qb_step_log(psprintf("CREATE INDEX CONCURRENTLY %s ON %s %s",
						 quote_identifier(statement->idxname), table,
						 piece->definition));
	qb_progress_stop_point("build_locked");

	index = qb_concurrently_build(piece->leaf, statement);
	CommandCounterIncrement();
	qb_key_wrapper_set_sampled(index, false);
	qb_progress_stop_point("build_uncommitted");
	return has_expressions && !piece->is_overflow;
}

static void
create_statistics(QbPiece *piece)
{
	char *table = qb_table_name(piece->leaf);
	char *schema = get_namespace_name(get_rel_namespace(piece->leaf));
	StringInfo columns = makeStringInfo();
	PlannedStmt *utility = makeNode(PlannedStmt);
	CreateStatsStmt *statement;
	char *name;

	analyze_as_owner(piece, analyze_statistics);

	statement = (CreateStatsStmt *) piece->statement;
	foreach_node(StatsElem, element, statement->exprs)
	{
		append_column_name(columns, piece->leaf, element->name, element->expr);
	}
	name = choose_name(piece, columns->data, "stat");
	statement->defnames = list_make2(makeString(schema), makeString(name));
	statement->stxcomment = format_mark(piece, QB_STATE_TRIAL);

	qb_step_log(psprintf("CREATE STATISTICS %s %s FROM %s",
						 quote_qualified_identifier(schema, name),
						 piece->definition, table));
	qb_progress_stop_point("build_locked");

	/*
	 * CreateStatistics() has different arguments in different minor releases.
	 * The owner may lack the right to create in the schema, so we create the
	 * object, which evaluates nothing, and then give it away.
	 */
	utility->commandType = CMD_UTILITY;
	utility->utilityStmt = (Node *) statement;
	standard_ProcessUtility(utility, piece->sql, false,
							PROCESS_UTILITY_SUBCOMMAND, NULL, NULL,
							None_Receiver, NULL);
	CommandCounterIncrement();
	qb_object_follow_owner(piece->leaf);
	qb_progress_stop_point("build_uncommitted");
}

/* In a step on the leaf, which this commits. */
static void
run_maintenance(Oid leaf, const char *command)
{
	MemoryContext context = CurrentMemoryContext;
	VacuumStmt *statement =
		(VacuumStmt *) qb_step_parse(command, T_VacuumStmt);

	statement->rels = list_make1(makeVacuumRelation(NULL, leaf, NIL));
	qb_step_log(psprintf("%s %s", command, qb_table_name(leaf)));
	ExecVacuum(make_parsestate(NULL), statement, true);
	MemoryContextSwitchTo(context);
	qb_step_commit();
}

/* An index-only scan visits the table for each page not known all-visible. */
static void
fill_visibility_map(Oid leaf)
{
	Relation table;
	BlockNumber visible;
	bool mostly_unset;

	if (!qb_step_begin_on(leaf))
		return;
	table = relation_open(leaf, NoLock);
	visibilitymap_count(table, &visible, NULL);
	mostly_unset = visible < RelationGetNumberOfBlocks(table) / 2;
	relation_close(table, NoLock);

	if (mostly_unset)
		run_maintenance(
			leaf, "VACUUM (SKIP_LOCKED, TRUNCATE false, PROCESS_TOAST false)");
	else
		qb_step_commit();
}

static bool
is_mark_of(const QbMark *mark, const QbPiece *piece)
{
	return mark->is_overflow == piece->is_overflow &&
		   (mark->id == piece->optimization->id ||
			mark->id == piece->optimization->marked_id);
}

/* Does the leaf lack the piece?  Drops what a failed build of it has left. */
static bool
is_missing(const QbPiece *piece)
{
	List *remains = NIL;
	bool missing = true;

	qb_step_begin();
	foreach_ptr(QbMark, mark, qb_mark_list(piece->leaf))
	{
		if (!is_mark_of(mark, piece))
			continue;
		if (mark->is_valid)
			missing = false;
		else
			remains = lappend(remains, mark);
	}
	qb_step_commit();

	qb_build_drop_marked(remains);
	return missing;
}

/* Returns false if the leaf is gone. */
static bool
create_piece(QbPiece *piece)
{
	QbKind kind = piece->optimization->kind;
	bool needs_analyze = true;

	/* First, so that the vacuum has one index less to clean. */
	if (!piece->is_overflow &&
		(kind == QB_KIND_BTREE || kind == QB_KIND_COVERING ||
		 kind == QB_KIND_PARTIAL))
		fill_visibility_map(piece->leaf);

	if (kind != QB_KIND_STATISTICS)
		qb_concurrently_await_turn(piece->leaf);
	qb_progress_stop_point("build_start");
	if (!qb_step_begin_on(piece->leaf))
		return false;
	if (kind == QB_KIND_STATISTICS)
		create_statistics(piece);
	else
		needs_analyze = create_index(piece);
	qb_step_commit();
	qb_progress_stop_point("build_committed");

	if (needs_analyze && qb_step_begin_on(piece->leaf))
		run_maintenance(piece->leaf, "ANALYZE (SKIP_LOCKED)");
	return true;
}

static bool
create_if_missing(QbPiece *piece)
{
	return is_missing(piece) && create_piece(piece);
}

/* Publish the piece's new copy and hide the old, whose marks it returns. */
static List *
swap_copies(const QbPiece *piece)
{
	List *old = NIL;
	QbMark *fresh = NULL;

	foreach_ptr(QbMark, mark, qb_mark_list(piece->leaf))
	{
		if (!is_mark_of(mark, piece))
			continue;

		/* Keeps out a user's COMMENT, which takes the index over. */
		LockRelationOid(mark->object.objectId, ShareUpdateExclusiveLock);
		if (!qb_object_is_valid(mark))
			continue;
		if (mark->state == QB_STATE_TRIAL)
			fresh = mark;
		else
			old = lappend(old, mark);
	}
	if (fresh == NULL)
		return NIL;
	if (old == NIL)
		return list_make1(fresh);

	qb_verdict_store(RelationRelationId, fresh->object.objectId,
					 format_mark(piece, QB_STATE_ACTIVE));
	foreach_ptr(QbMark, mark, old)
	{
		qb_verdict_store(RelationRelationId, mark->object.objectId,
						 format_mark(piece, QB_STATE_TRIAL));
	}
	qb_verdict_invalidate(piece->leaf);
	return old;
}

static bool
refresh_if_present(QbPiece *piece)
{
	List *hidden;

	if (is_missing(piece) || !create_piece(piece) ||
		!qb_step_begin_on(piece->leaf))
		return false;
	hidden = swap_copies(piece);
	qb_step_commit();

	qb_build_drop_marked(hidden);
	return true;
}

/* Returns for how many pieces the action returned true. */
static int
for_each_piece(const QbOptimization *optimization,
			   bool (*action)(QbPiece *piece))
{
	List *leaves = NIL;
	int visited = 0;
	int count = 0;

	qb_step_begin();
	foreach_oid(leaf, qb_table_leaves(optimization->relid))
	{
		if (qb_table_refusal(leaf) == NULL)
			leaves = lappend_oid(leaves, leaf);
	}
	qb_step_commit();

	foreach_oid(leaf, leaves)
	{
		QbPiece first = {optimization, leaf, false, optimization->definition};
		QbPiece overflow = {optimization, leaf, true,
							optimization->overflow_definition};

		qb_progress_report("building", leaf,
						   100.0 * visited++ / list_length(leaves));
		count += action(&first);
		if (overflow.definition != NULL)
			count += action(&overflow);
	}
	return count;
}

int
qb_build_create(const QbOptimization *optimization)
{
	Assert(QB_KIND_HAS_OBJECTS(optimization->kind));
	return for_each_piece(optimization, create_if_missing);
}

const char *
qb_build_objection(const QbOptimization *optimization)
{
	const char *definitions[] = {optimization->definition,
								 optimization->overflow_definition};
	void (*analyze)(void *piece) = QB_KIND_IS_INDEX(optimization->kind)
									   ? analyze_index
									   : analyze_statistics;
	const QbMark *mark;

	/* The partitions have the same columns, so one speaks for all. */
	if (optimization->marks == NIL)
		return NULL;
	mark = linitial(optimization->marks);
	if (!ConditionalLockRelationOid(mark->leaf, AccessShareLock) ||
		qb_table_name(mark->leaf) == NULL)
		return NULL;

	for (size_t i = 0; i < lengthof(definitions) && definitions[i]; i++)
	{
		QbPiece piece = {optimization, mark->leaf, i > 0, definitions[i]};
		QbAttempt attempt = {0};

		if (try_as_owner(&attempt, &piece, analyze) && piece.objection != NULL)
			return piece.objection;
	}
	return NULL;
}

void
qb_build_refresh(const QbOptimization *optimization)
{
	Assert(QB_KIND_IS_INDEX(optimization->kind));
	for_each_piece(optimization, refresh_if_present);
}
