/*
 * vet.c
 *	  Deciding, on its parse tree, whether a SELECT may be planned and run.
 *
 * In doubt it is not run.  It can usually be planned all the same, and so be
 * advised.  The sandbox stops what planning alone would call, but it does not
 * reach into parallel workers, so all that a run can call must be found here.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/relation.h"
#include "access/sysattr.h"
#include "access/transam.h"
#include "catalog/pg_cast.h"
#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/typcache.h"

#include "base/compat.h"
#include "replay/sandbox.h"
#include "replay/vet.h"

typedef struct Vetting
{
	QbReplay *replay;
	List *types;		/* those already seen */
	bool has_bad_calls; /* to functions that are not harmless */
	int last_parameter;
} Vetting;

static bool vet_node(Node *node, Vetting *vetting);

static void
forbid_running(Vetting *vetting, const char *reason)
{
	if (vetting->replay->cannot_run == NULL)
		vetting->replay->cannot_run = reason;
}

static void
forbid_planning(Vetting *vetting, const char *reason)
{
	vetting->replay->cannot_plan = vetting->replay->cannot_run = reason;
}

static bool
vet_function(Oid function, void *vetting)
{
	if (!qb_sandbox_allows_function(function))
	{
		((Vetting *) vetting)->has_bad_calls = true;
		forbid_running(vetting,
					   psprintf("it calls %s(), which may have side effects",
								get_func_name(function)));
	}
	return false;
}

/* Making a value of this type runs the checks of every domain inside it. */
static void
vet_type(Oid type, Vetting *vetting)
{
	if (type < FirstNormalObjectId || list_member_oid(vetting->types, type))
		return;
	vetting->types = lappend_oid(vetting->types, type);

	switch (get_typtype(type))
	{
		case TYPTYPE_DOMAIN:
		{
			/* A callback of the memory context refers to this. */
			DomainConstraintRef *domain = palloc(sizeof(DomainConstraintRef));

			InitDomainConstraintRef(type, domain, CurrentMemoryContext, false);
			foreach_node(DomainConstraintState, check, domain->constraints)
				vet_node((Node *) check->check_expr, vetting);
			vet_type(getBaseType(type), vetting);
			break;
		}
		case TYPTYPE_COMPOSITE:
		{
			TupleDesc row = lookup_rowtype_tupdesc_copy(type, -1);

			for (int i = 0; i < row->natts; i++)
				vet_type(TupleDescAttr(row, i)->atttypid, vetting);
			break;
		}
		case TYPTYPE_RANGE:
			vet_type(get_range_subtype(type), vetting);
			break;
		case TYPTYPE_MULTIRANGE:
			vet_type(get_multirange_range(type), vetting);
			break;
		default:
			vet_type(get_element_type(type), vetting);
			break;
	}
}

/* Turning a value into JSON calls its type's cast to json, if it has one. */
static void
vet_json_casts(Vetting *vetting)
{
	Relation casts;
	SysScanDesc scan;
	HeapTuple tuple;

	if (list_member_oid(vetting->types, JSONOID))
		return;
	vetting->types = lappend_oid(vetting->types, JSONOID);

	casts = relation_open(CastRelationId, AccessShareLock);
	scan = systable_beginscan(casts, InvalidOid, false, NULL, 0, NULL);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		Form_pg_cast cast = (Form_pg_cast) GETSTRUCT(tuple);

		if (cast->casttarget == JSONOID && OidIsValid(cast->castfunc))
			vet_function(cast->castfunc, vetting);
	}
	systable_endscan(scan);
	relation_close(casts, AccessShareLock);
}

/* Vet the code that a function may call to build its result. */
static void
vet_result(const Node *call, Vetting *vetting)
{
	Oid type = exprType(call);

	if (type == JSONOID || type == JSONBOID || QB_IS_SQL_JSON(call))
		vet_json_casts(vetting);
	vet_type(type, vetting);
}

static void
vet_table(const RangeTblEntry *rte, Vetting *vetting)
{
	Relation table = relation_open(rte->relid, AccessShareLock);
	List *members = rte->inh && table->rd_rel->relhassubclass
						? find_all_inheritors(rte->relid, NoLock, NULL)
						: list_make1_oid(rte->relid);

	if (table->rd_rel->relrowsecurity)
		forbid_running(vetting, "it reads a table with row-level security");
	if (table->rd_rel->relpersistence == RELPERSISTENCE_TEMP)
		forbid_planning(vetting, "it reads a temporary table");
	relation_close(table, NoLock);

	/* Even planning a foreign scan may connect to its server. */
	foreach_oid(member, members)
		if (get_rel_relkind(member) == RELKIND_FOREIGN_TABLE)
			forbid_planning(vetting, "it reads a foreign table");
}

/* Ask for a locked row's address, which takes the same visit to the heap. */
static void
remove_row_locks(Query *query)
{
	foreach_node(RowMarkClause, mark, query->rowMarks)
	{
		Var *address;

		if (rt_fetch(mark->rti, query->rtable)->rtekind != RTE_RELATION)
			continue;
		address = makeVar((int) mark->rti, SelfItemPointerAttributeNumber,
						  TIDOID, -1, InvalidOid, 0);
		query->targetList = lappend(
			query->targetList,
			makeTargetEntry((Expr *) address,
							(AttrNumber) (list_length(query->targetList) + 1),
							NULL, true));
	}
	query->rowMarks = NIL;
	query->hasForUpdate = false;
	foreach_ptr(RTEPermissionInfo, permission, QB_QUERY_PERMISSIONS(query))
		permission->requiredPerms &= ACL_SELECT;
}

/*
 * The executor would check too late: a plan says much about the data.  Other
 * modules are left out, since they take their hook to be called from within
 * ExecutorStart.  They have their say if the statement is run.
 */
static void
check_permissions(const Query *query)
{
	ExecutorCheckPerms_hook_type hook = ExecutorCheckPerms_hook;

	ExecutorCheckPerms_hook = NULL;
	PG_TRY();
	{
		ExecCheckPermissions(query->rtable, query->rteperminfos, true);
	}
	PG_FINALLY();
	{
		ExecutorCheckPerms_hook = hook;
	}
	PG_END_TRY();
}

static void
vet_subquery(Query *query, Vetting *vetting)
{
	if (query->commandType != CMD_SELECT)
	{
		forbid_planning(vetting,
						"it has a write that is not at its top level");
		return;
	}

	check_permissions(query);
	if (query->rowMarks != NIL)
		vetting->replay->cursor_options &= ~CURSOR_OPT_PARALLEL_OK;
	remove_row_locks(query);

	foreach_node(RangeTblEntry, rte, query->rtable)
		if (rte->rtekind == RTE_RELATION)
			vet_table(rte, vetting);
	query_tree_walker(query, vet_node, vetting, 0);
}

static bool
vet_node(Node *node, Vetting *vetting)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
	{
		vet_subquery((Query *) node, vetting);
		return false;
	}

	check_functions_in_node(node, vet_function, vetting);
	if (IsA(node, FuncExpr) || IsA(node, Aggref) || IsA(node, WindowFunc) ||
		QB_IS_SQL_JSON(node))
		vet_result(node, vetting);
	else if (IsA(node, CoerceToDomain) || IsA(node, CoerceViaIO))
		vet_type(exprType(node), vetting);
	else if (IsA(node, RangeTblFunction))
		foreach_oid(type, ((RangeTblFunction *) node)->funccoltypes)
			vet_type(type, vetting);
	else if (IsA(node, TableFunc))
		foreach_oid(type, ((TableFunc *) node)->coltypes)
			vet_type(type, vetting);
	return expression_tree_walker(node, vet_node, vetting);
}

/* Would the planner evaluate this call, to fold it or to estimate by it? */
static bool
planner_would_call(const FuncExpr *call)
{
	Node *args = (Node *) call->args;

	return !call->funcretset &&
		   func_volatile(call->funcid) != PROVOLATILE_VOLATILE &&
		   !contain_var_clause(args) && !checkExprHasSubLink(args) &&
		   !contain_aggs_of_level(args, 0) && !contain_windowfuncs(args) &&
		   !expression_returns_set(args);
}

/* Put a parameter that has no value in place of each such call. */
static Node *
hide_calls(Node *node, Vetting *vetting)
{
	if (node == NULL)
		return NULL;
	if (IsA(node, Query))
		return (Node *) query_tree_mutator((Query *) node, hide_calls, vetting,
										   0);
	if (IsA(node, FuncExpr) &&
		!qb_sandbox_allows_function(((FuncExpr *) node)->funcid) &&
		planner_would_call((FuncExpr *) node))
	{
		Param *unknown = makeNode(Param);

		unknown->paramkind = PARAM_EXTERN;
		unknown->paramid = ++vetting->last_parameter;
		unknown->paramtype = exprType(node);
		unknown->paramtypmod = exprTypmod(node);
		unknown->paramcollid = exprCollation(node);
		unknown->location = -1;
		return (Node *) unknown;
	}
	return expression_tree_mutator(node, hide_calls, vetting);
}

void
qb_vet_query(QbReplay *replay, int parameter_count)
{
	Vetting vetting = {.replay = replay, .last_parameter = parameter_count};

	vet_subquery(replay->query, &vetting);
	if (vetting.has_bad_calls && replay->cannot_plan == NULL)
		replay->query = (Query *) hide_calls((Node *) replay->query, &vetting);
}
