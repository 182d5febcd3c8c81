/*
 * group.c
 *	  Splitting a workload into parts that can be advised one at a time.
 */
#include "postgres.h"

#include "utils/hsearch.h"

#include "advise/group.h"
#include "base/compat.h"

/* A group's tables are locked together, and the lock table is everyone's. */
#define MAX_GROUP_TABLES 64

typedef struct Member
{
	Oid relid;
	QbGroup *group;
} Member;

static Member *
member_for(HTAB *members, Oid relid)
{
	bool found;
	Member *member = hash_search(members, &relid, HASH_ENTER, &found);

	if (!found)
	{
		member->group = palloc0(sizeof(QbGroup));
		member->group->tables = list_make1_oid(relid);
	}
	return member;
}

static void
unite(HTAB *members, QbGroup *group, QbGroup *other)
{
	if (group == other ||
		list_length(group->tables) + list_length(other->tables) >
			MAX_GROUP_TABLES)
		return;

	foreach_oid(relid, other->tables)
		member_for(members, relid)->group = group;
	group->tables = list_concat(group->tables, other->tables);
}

List *
qb_group_statements(List *statements)
{
	HASHCTL control = {.keysize = sizeof(Oid),
					   .entrysize = sizeof(Member),
					   .hcxt = CurrentMemoryContext};
	HTAB *members = hash_create("query_booster groups", 64, &control,
								HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	List *groups = NIL;

	foreach_ptr(QbStatement, statement, statements)
	{
		List *tables = qb_statement_tables(statement);

		foreach_oid(relid, tables)
			unite(members, member_for(members, linitial_oid(tables))->group,
				  member_for(members, relid)->group);
	}

	/* A statement that joins two full groups has a say in both. */
	foreach_ptr(QbStatement, statement, statements)
	{
		foreach_oid(relid, qb_statement_tables(statement))
		{
			QbGroup *group = member_for(members, relid)->group;

			if (group->statements == NIL)
				groups = lappend(groups, group);
			if (group->statements == NIL ||
				llast(group->statements) != statement)
				group->statements = lappend(group->statements, statement);
		}
	}
	hash_destroy(members);
	return groups;
}
