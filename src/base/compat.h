/*
 * compat.h
 *	  The server's version 18 interfaces, supplied for versions 15 to 17.
 *
 * Every test of the server's version lives here.
 */
#ifndef QB_BASE_COMPAT_H
#define QB_BASE_COMPAT_H

#include "access/htup_details.h"
#include "catalog/index.h"
#include "commands/defrem.h"
#include "commands/explain.h"
#include "commands/vacuum.h"
#include "common/relpath.h"
#include "executor/executor.h"
#include "executor/instrument.h"
#include "nodes/parsenodes.h"
#include "nodes/pg_list.h"
#include "optimizer/optimizer.h"
#include "storage/lock.h"
#include "storage/proc.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/guc_tables.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#if PG_VERSION_NUM < 150000 || PG_VERSION_NUM >= 190000
#error "query_booster supports PostgreSQL 15 to 18"
#endif

/* 16 moved the varlena macros out of postgres.h. */
#if PG_VERSION_NUM >= 160000
#include "varatt.h"
#endif

/* 17 added list loops that declare their own element variable. */
#if PG_VERSION_NUM < 170000
#define QB_FOREACH(declaration, var, list, fetch)                             \
	for (declaration = 0, *var##__once = (void *) &var; var##__once != NULL;  \
		 var##__once = NULL)                                                  \
		for (ForEachState var##__state = {(list), 0};                         \
			 var##__state.i < list_length(var##__state.l) &&                  \
			 (var = fetch(var##__state.l, var##__state.i), true);             \
			 var##__state.i++)
#define foreach_ptr(type, var, list) QB_FOREACH(type *var, var, list, list_nth)
#define foreach_node(type, var, list) foreach_ptr(type, var, list)
#define foreach_oid(var, list) QB_FOREACH(Oid var, var, list, list_nth_oid)
#define foreach_int(var, list) QB_FOREACH(int var, var, list, list_nth_int)
#endif

/*
 * Capture
 */

/* 18 took execute_once out of ExecutorRun. */
#if PG_VERSION_NUM >= 180000
#define QB_EXECUTOR_RUN_PARAMS                                                \
	QueryDesc *query, ScanDirection direction, uint64 count
#define QB_EXECUTOR_RUN_ARGS query, direction, count
#else
#define QB_EXECUTOR_RUN_PARAMS                                                \
	QueryDesc *query, ScanDirection direction, uint64 count, bool execute_once
#define QB_EXECUTOR_RUN_ARGS query, direction, count, execute_once
#endif

/* 16 made the right to SET ROLE separate from membership. */
#if PG_VERSION_NUM < 160000
#define member_can_set_role is_member_of_role
#endif

/* 16 folded the checks on schemas and much else into one function. */
#if PG_VERSION_NUM < 160000
#define object_aclcheck(catalog, schema, role, mode)                          \
	(StaticAssertExpr((catalog) == NamespaceRelationId, "only schemas"),      \
	 pg_namespace_aclcheck(schema, role, mode))
#endif

/*
 * The planner and EXPLAIN
 */

/* 18 split up explain.h. */
#if PG_VERSION_NUM >= 180000
#include "commands/explain_format.h"
#include "commands/explain_state.h"
#endif

/* 18 counts disabled nodes instead of adding to their cost. */
#if PG_VERSION_NUM < 180000
#define QB_PATH_ENABLE(path) ((void) 0)
#else
#define QB_PATH_ENABLE(path) ((path)->disabled_nodes = 0)
#endif

/* Since 18 pg_trgm folds case by the default collation, not by LC_CTYPE. */
#define QB_TRIGRAMS_FOLD_BY_COLLATION (PG_VERSION_NUM >= 180000)

/* 16 exported find_option().  This one takes lower-case names only. */
#if PG_VERSION_NUM < 160000
static inline struct config_generic *
find_option(const char *name, bool create_placeholders, bool skip_errors,
			int elevel)
{
	struct config_generic **options = get_guc_variables();
	int count = GetNumConfigOptions();

	Assert(!create_placeholders && skip_errors);
	for (int i = 0; i < count; i++)
		if (strcmp(options[i]->name, name) == 0)
			return options[i];
	return NULL;
}
#endif

/* 17 gave ExplainOneQuery_hook a standard function to fall back on. */
#if PG_VERSION_NUM < 170000
static inline void
standard_ExplainOneQuery(Query *query, int cursor_options, IntoClause *into,
						 ExplainState *es, const char *source,
						 ParamListInfo params, QueryEnvironment *environment)
{
	Instrumentation *planning = InstrAlloc(1, INSTRUMENT_ALL, false);
	PlannedStmt *plan;

	InstrStartNode(planning);
	plan = pg_plan_query(query, source, cursor_options, params);
	InstrStopNode(planning, 0);
	ExplainOnePlan(plan, into, es, source, params, environment,
				   &planning->counter,
				   es->buffers ? &planning->bufusage : NULL);
}
#endif

/* 18 describes a sort direction by comparison type, not by btree strategy. */
#if PG_VERSION_NUM >= 180000
#define qb_pathkey_is_descending(key) ((key)->pk_cmptype == COMPARE_GT)
#else
#define qb_pathkey_is_descending(key)                                         \
	((key)->pk_strategy == BTGreaterStrategyNumber)
#endif

/* 18 keeps grouping expressions in a range table entry.  Put them back. */
static inline void
qb_query_inline_groups(Query *query)
{
#if PG_VERSION_NUM >= 180000
	if (!query->hasGroupRTE)
		return;
	query->targetList =
		(List *) flatten_group_exprs(NULL, query, (Node *) query->targetList);
	query->havingQual = flatten_group_exprs(NULL, query, query->havingQual);
	query->hasGroupRTE = false;
	if (((RangeTblEntry *) llast(query->rtable))->rtekind == RTE_GROUP)
		query->rtable = list_delete_last(query->rtable);
#endif
}

/*
 * Parsing and running statements
 */

/* 18 dropped ExecutorRun()'s last argument and wrapped RETURNING in a node. */
#if PG_VERSION_NUM < 180000
#define ExecutorRun(run, direction, count)                                    \
	ExecutorRun(run, direction, count, true)
#define QB_RETURNING_LIST(statement) ((statement)->returningList)
#else
#define QB_RETURNING_LIST(statement)                                          \
	((statement)->returningClause ? (statement)->returningClause->exprs : NIL)
#endif

/* 17 gave MERGE a RETURNING list and WHEN NOT MATCHED BY SOURCE. */
#if PG_VERSION_NUM < 170000
#define QB_MERGE_RETURNING_LIST(statement) NIL
#define QB_MERGE_WHEN_SOURCE_MISSING(when) false
#else
#define QB_MERGE_RETURNING_LIST(statement) QB_RETURNING_LIST(statement)
#define QB_MERGE_WHEN_SOURCE_MISSING(when)                                    \
	((when)->matchKind == MERGE_WHEN_NOT_MATCHED_BY_SOURCE)
#endif

/* 16 added the SQL/JSON constructors, and 17 its query functions. */
#if PG_VERSION_NUM < 160000
#define QB_IS_SQL_JSON(node) false
#elif PG_VERSION_NUM < 170000
#define QB_IS_SQL_JSON(node) IsA(node, JsonConstructorExpr)
#else
#define QB_IS_SQL_JSON(node)                                                  \
	(IsA(node, JsonConstructorExpr) || IsA(node, JsonExpr))
#endif

/* 16 moved the permissions that a query needs out of its range table. */
#if PG_VERSION_NUM < 160000
#define RTEPermissionInfo RangeTblEntry
#define QB_QUERY_PERMISSIONS(query) ((query)->rtable)
#define ExecCheckPermissions(rtable, permissions, report)                     \
	ExecCheckRTPerms(rtable, report)
#else
#define QB_QUERY_PERMISSIONS(query) ((query)->rteperminfos)
#endif

/*
 * Building indexes and rewriting tables
 */

/* 18 stopped taking the page size from a page. */
#if PG_VERSION_NUM >= 180000
#define QB_BTREE_MAX_ITEM_SIZE BTMaxItemSize
#else
#define QB_BTREE_MAX_ITEM_SIZE                                                \
	BTMaxItemSize((Page) & (PageHeaderData){.pd_pagesize_version = BLCKSZ})
#endif

/* Since 16 a subscriber finds rows by any index, even one not yet valid. */
#define QB_SUBSCRIBER_USES_ANY_INDEX (PG_VERSION_NUM >= 160000)

/* 16 added the count of partitions. */
#if PG_VERSION_NUM < 160000
#define DefineIndex(table, stmt, index, parent, constraint, parts, ...)       \
	DefineIndex(table, stmt, index, parent, constraint, __VA_ARGS__)
#endif

/* 16 renamed file nodes to locators, and gathered vacuum's cutoffs. */
#if PG_VERSION_NUM >= 160000
#include "utils/relfilenumbermap.h"
#else
#include "utils/relfilenodemap.h"

#define RelFileLocator RelFileNode
#define spcOid spcNode
#define relNumber relNode
#define rd_locator rd_node
#define rd_newRelfilelocatorSubid rd_newRelfilenodeSubid
#define rd_firstRelfilelocatorSubid rd_firstRelfilenodeSubid
#define RelationAssumeNewRelfilelocator RelationAssumeNewRelfilenode
#define RelidByRelfilenumber RelidByRelfilenode

struct VacuumCutoffs
{
	TransactionId OldestXmin;
	MultiXactId OldestMxact;
	TransactionId FreezeLimit;
	MultiXactId MultiXactCutoff;
};

static inline bool
vacuum_get_cutoffs(Relation rel, const VacuumParams *params,
				   struct VacuumCutoffs *cutoffs)
{
	return vacuum_set_xid_limits(
		rel, params->freeze_min_age, params->freeze_table_age,
		params->multixact_freeze_min_age, params->multixact_freeze_table_age,
		&cutoffs->OldestXmin, &cutoffs->OldestMxact, &cutoffs->FreezeLimit,
		&cutoffs->MultiXactCutoff);
}
#endif

/* 17 moved operator class options out of IndexInfo. */
#if PG_VERSION_NUM < 170000
#define index_create(heap, name, id, parent, constraint, file, info, columns, \
					 am, tablespace, collations, opclasses, opclass_options,  \
					 column_options, statistics_targets, ...)                 \
	((info)->ii_OpclassOptions = (opclass_options),                           \
	 index_create(heap, name, id, parent, constraint, file, info, columns,    \
				  am, tablespace, collations, opclasses, column_options,      \
				  __VA_ARGS__))

/* It also let LockHeldByMe() accept a stronger lock. */
#define LockHeldByMe(tag, mode, or_stronger) LockHeldByMe(tag, mode)

#define RestrictSearchPath()                                                  \
	set_config_option("search_path", "pg_catalog, pg_temp", PGC_USERSET,      \
					  PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false)
#endif

/* 17 renamed backend IDs, and added get_rel_relam(). */
#if PG_VERSION_NUM < 170000
#define INVALID_PROC_NUMBER InvalidBackendId

static inline Oid
get_rel_relam(Oid relid)
{
	HeapTuple tuple = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid));

	return tuple ? ((Form_pg_class) GETSTRUCT(tuple))->relam : InvalidOid;
}
#endif

/* 18 returns a relation's path by value. */
#if PG_VERSION_NUM >= 180000
#define QB_RELATION_PATH(locator) (relpathperm(locator, MAIN_FORKNUM).str)
#else
#define QB_RELATION_PATH(locator) relpathperm(locator, MAIN_FORKNUM)
#endif

/*
 * Processes, locks and statistics
 */

/* 16 made get_guc_variables() return the count. */
#if PG_VERSION_NUM < 160000
#define get_guc_variables(count)                                              \
	(*(count) = GetNumConfigOptions(), (get_guc_variables) ())
#endif

/* 16 turned the lock manager's queues into dlists, of the same layout. */
#if PG_VERSION_NUM < 160000
#define QB_PROC_LOCKS(proc, partition)                                        \
	((dlist_head *) &(proc)->myProcLocks[partition])
#define QB_PROCLOCK_OF(node)                                                  \
	((PROCLOCK *) ((char *) (node) -offsetof(PROCLOCK, procLink)))
#else
#define QB_PROC_LOCKS(proc, partition) (&(proc)->myProcLocks[partition])
#define QB_PROCLOCK_OF(node) dlist_container(PROCLOCK, procLink, node)
#endif

/*
 * The headers that declare these need Kerberos' and OpenSSL's, which a package
 * of the server's headers need not bring along.
 */
struct Port;
typedef void (*ClientAuthentication_hook_type)(struct Port *port, int status);
extern PGDLLIMPORT ClientAuthentication_hook_type ClientAuthentication_hook;
extern bool pq_check_connection(void);

/* 17 named the protocol's message types. */
#if PG_VERSION_NUM < 170000
#define PqMsg_ErrorResponse 'E'
#define PqMsg_NoticeResponse 'N'
#else
#include "libpq/protocol.h"
#endif

/* 16 named them after the columns of pg_stat_all_tables. */
#if PG_VERSION_NUM < 160000
#define QB_CHANGES_SINCE_ANALYZE(entry) ((entry)->changes_since_analyze)
#define QB_AUTOANALYZE_COUNT(entry) ((entry)->autovac_analyze_count)
#else
#define QB_CHANGES_SINCE_ANALYZE(entry) ((entry)->mod_since_analyze)
#define QB_AUTOANALYZE_COUNT(entry) ((entry)->autoanalyze_count)
#endif

#endif /* QB_BASE_COMPAT_H */
