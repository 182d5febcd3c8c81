/*
 * guard_like.c
 *	  Leaving our objects out of what CREATE TABLE (LIKE) copies.
 *
 * The server makes each copy with a subcommand, which does not say what it is
 * a copy of.  So we have it expand the clause once more, pair the results with
 * the source's objects, and skip the subcommands that equal those for ours.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/pg_class.h"
#include "catalog/pg_statistic_ext.h"
#include "parser/parse_utilcmd.h"

#include "base/compat.h"
#include "registry/mark.h"
#include "worker/guard_internal.h"

#define COPIED_OBJECTS                                                        \
	(CREATE_TABLE_LIKE_INDEXES | CREATE_TABLE_LIKE_STATISTICS)

List *
qb_guard_like_clauses(const Node *statement)
{
	List *clauses = NIL;

	/* The second starts with the first. */
	if (!IsA(statement, CreateStmt) && !IsA(statement, CreateForeignTableStmt))
		return NIL;

	foreach_ptr(TableLikeClause, element,
				((const CreateStmt *) statement)->tableElts)
	{
		if (IsA(element, TableLikeClause) &&
			(element->options & COPIED_OBJECTS) != 0)
			clauses = lappend(clauses, element);
	}
	return clauses;
}

/* The subcommands with this tag copy the objects, in their order. */
static List *
pick_ours(List *subcommands, NodeTag tag, Oid classid, List *objects)
{
	List *ours = NIL;
	int position = 0;

	foreach_ptr(Node, subcommand, subcommands)
	{
		if (nodeTag(subcommand) != tag || position == list_length(objects))
			continue;
		if (qb_mark_read(classid, list_nth_oid(objects, position++)) != NULL)
			ours = lappend(ours, subcommand);
	}
	return ours;
}

static List *
copies_of_ours(const TableLikeClause *clause, RangeVar *target)
{
	TableLikeClause objects_only = *clause;
	Relation source;
	List *indexes;
	List *statistics;
	List *subcommands;

	/* The server fills it in, unless a later hook has copied the statement. */
	if (!OidIsValid(clause->relationOid) ||
		qb_mark_list(clause->relationOid) == NIL)
		return NIL;

	objects_only.options &= COPIED_OBJECTS | CREATE_TABLE_LIKE_COMMENTS;

	/* Were one to go meanwhile, its place would be taken by the user's. */
	source = relation_open(clause->relationOid, NoLock);
	do
	{
		indexes = RelationGetIndexList(source);
		statistics = RelationGetStatExtList(source);
		subcommands = expandTableLikeClause(target, &objects_only);
	} while (!equal(indexes, RelationGetIndexList(source)) ||
			 !equal(statistics, RelationGetStatExtList(source)));
	relation_close(source, NoLock);

	return list_concat(
		pick_ours(subcommands, T_IndexStmt, RelationRelationId, indexes),
		pick_ours(subcommands, T_CreateStatsStmt, StatisticExtRelationId,
				  statistics));
}

/* The new table, if the subcommand makes a copy; or else NULL. */
static RangeVar *
target_of(const Node *subcommand)
{
	const IndexStmt *index = (const IndexStmt *) subcommand;
	const CreateStatsStmt *statistics = (const CreateStatsStmt *) subcommand;

	if (IsA(subcommand, IndexStmt) && index->transformed)
		return index->relation;
	if (IsA(subcommand, CreateStatsStmt) && statistics->transformed)
		return linitial(statistics->relations);
	return NULL;
}

/* A mark may be rewritten at any moment, and must not pass to a copy. */
static void
remove_mark(Node *subcommand)
{
	char **comment = IsA(subcommand, IndexStmt)
						 ? &((IndexStmt *) subcommand)->idxcomment
						 : &((CreateStatsStmt *) subcommand)->stxcomment;

	if (*comment != NULL && qb_mark_is_mark(*comment))
		*comment = NULL;
}

bool
qb_guard_like_skips(QbLike *like, Node *subcommand)
{
	RangeVar *target = target_of(subcommand);

	if (target == NULL)
		return false;

	foreach_ptr(TableLikeClause, clause, like->clauses)
		like->unwanted =
			list_concat(like->unwanted, copies_of_ours(clause, target));
	like->clauses = NIL;

	/* Each is skipped once: the user may have an index just like it. */
	remove_mark(subcommand);
	foreach_ptr(Node, unwanted, like->unwanted)
	{
		remove_mark(unwanted);
		if (equal(unwanted, subcommand))
		{
			like->unwanted = list_delete_ptr(like->unwanted, unwanted);
			return true;
		}
	}
	return false;
}
