/*
 * ordering_readers.c
 *	  Known statements that count on a table's rows staying where they are.
 *
 * A client that keeps a ctid between transactions would find another row
 * there.  One that pages by OFFSET or row_number(), in an order that leaves
 * ties, would skip some rows and get others twice.
 *
 * Not every statement has an exemplar that can be parsed, so we go by its
 * words, and by the definitions of all views and SQL functions that have one
 * of them as a name.  A parse tree is needed only to clear one that pages.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/sysattr.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/scansup.h"
#include "utils/builtins.h"
#include "utils/catcache.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "base/table.h"
#include "build/replication.h"
#include "replay/replay.h"
#include "worker/ordering_readers.h"
#include "worker/ordering_ties.h"
#include "workload/token.h"

#define USES_CTID "a statement uses ctid, which a new order would change"
#define PAGES                                                                 \
	"a statement pages through it with OFFSET or row_number(), in an order "  \
	"that may leave ties"
#define UNKNOWN_TEXT                                                          \
	"a statement's full text is not known, and it may use ctid or OFFSET"
#define ON_STANDBY "a standby may be reading the table, as it has before"

/* A client that has not come back in this time has given up its place. */
#define DOUBT_LASTS_US (7 * USECS_PER_DAY)

typedef struct Search
{
	Oid root;
	List *seen_views;	  /* OIDs */
	List *seen_functions; /* likewise */
	bool is_replay;		  /* the tree has ctids of the replay's own */
	const char *doubt;
} Search;

static bool search_text(Search *search, const char *text);
static bool search_node(Node *node, Search *search);

static bool
raise_doubt(Search *search, const char *doubt)
{
	search->doubt = doubt;
	return true;
}

/* May this part of a query get rows from the table? */
static bool
may_read_table(Node *node, Search *search)
{
	const RangeTblEntry *source = (RangeTblEntry *) node;

	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, may_read_table, search,
								 QTW_EXAMINE_RTES_BEFORE);
	if (!IsA(node, RangeTblEntry))
		return expression_tree_walker(node, may_read_table, search);

	if (source->rtekind != RTE_RELATION)
		return source->rtekind == RTE_CTE || source->rtekind == RTE_FUNCTION;
	if (source->relkind == RELKIND_VIEW)
		return source->inFromCl;
	return qb_table_root(source->relid) == search->root ||
		   (source->relkind == RELKIND_RELATION &&
			has_subclass(source->relid));
}

/* OFFSET 0 with no LIMIT only keeps the planner from flattening a subquery. */
static bool
is_paged(const Query *query)
{
	const Const *offset =
		(Const *) strip_implicit_coercions(query->limitOffset);

	if (offset == NULL)
		return false;
	return query->limitCount != NULL || !IsA(offset, Const) ||
		   offset->constisnull || !offset->constbyval ||
		   offset->constvalue != (Datum) 0;
}

static bool
pages_with_ties(Query *query)
{
	return (is_paged(query) && qb_ordering_may_tie(query)) ||
		   qb_ordering_numbers_ties(query);
}

static bool
search_view(Search *search, Oid relid)
{
	Query *query;

	if (get_rel_relkind(relid) != RELKIND_VIEW ||
		list_member_oid(search->seen_views, relid))
		return false;
	search->seen_views = lappend_oid(search->seen_views, relid);
	query = qb_ordering_view_query(relid);
	if (query == NULL)
		return raise_doubt(search, "a view that its statements use is locked");
	return search_node((Node *) query, search);
}

/* The planner may inline such a function, which then is no statement. */
static bool
search_function(Search *search, Oid function)
{
	HeapTuple row;
	Datum body;
	bool isnull;

	if (function < FirstNormalObjectId ||
		list_member_oid(search->seen_functions, function))
		return false;
	search->seen_functions = lappend_oid(search->seen_functions, function);
	row = SearchSysCacheCopy1(PROCOID, ObjectIdGetDatum(function));
	if (!HeapTupleIsValid(row) ||
		((Form_pg_proc) GETSTRUCT(row))->prolang != SQLlanguageId ||
		!((Form_pg_proc) GETSTRUCT(row))->proretset)
		return false;

	body = SysCacheGetAttr(PROCOID, row, Anum_pg_proc_prosqlbody, &isnull);
	if (!isnull)
		return search_node(stringToNode(TextDatumGetCString(body)), search);
	body = SysCacheGetAttr(PROCOID, row, Anum_pg_proc_prosrc, &isnull);
	if (search_text(search, TextDatumGetCString(body)) && !search->doubt)
		search->doubt = PAGES;
	return search->doubt != NULL;
}

static bool
search_node(Node *node, Search *search)
{
	if (node == NULL)
		return false;

	switch (nodeTag(node))
	{
		case T_Query:
			if (pages_with_ties((Query *) node) &&
				may_read_table(node, search))
				return raise_doubt(search, PAGES);
			return query_tree_walker((Query *) node, search_node, search,
									 QTW_EXAMINE_RTES_BEFORE);
		case T_RangeTblEntry:
			return !search->is_replay &&
				   ((RangeTblEntry *) node)->rtekind == RTE_RELATION &&
				   search_view(search, ((RangeTblEntry *) node)->relid);
		case T_Var:
			return !search->is_replay &&
				   ((Var *) node)->varattno ==
					   SelfItemPointerAttributeNumber &&
				   raise_doubt(search, USES_CTID);
		case T_FuncExpr:
			if (search_function(search, ((FuncExpr *) node)->funcid))
				return true;
			break;
		default:
			break;
	}
	return expression_tree_walker(node, search_node, search);
}

/* What the token would be called in the catalogs, or NULL if it is no name. */
static char *
name_of(const QbToken *token)
{
	char *name;
	int length = 0;

	if (token->kind == QB_TOKEN_WORD)
		return downcase_truncate_identifier(token->start, token->length,
											false);
	if (token->kind != QB_TOKEN_QUOTED_NAME)
		return NULL;

	name = palloc0(token->length + 1);
	for (int i = 1; i < token->length - 1; i += token->start[i] == '"' ? 2 : 1)
		name[length++] = token->start[i];
	truncate_identifier(name, length, false);
	return name;
}

/* The OIDs of the rows with this name, in a catalog that begins with both. */
static List *
objects_named(int cache, const char *name)
{
	CatCList *rows = SearchSysCacheList1(cache, CStringGetDatum(name));
	List *objects = NIL;

	for (int i = 0; i < rows->n_members; i++)
		objects =
			lappend_oid(objects, *(Oid *) GETSTRUCT(&rows->members[i]->tuple));
	ReleaseSysCacheList(rows);
	return objects;
}

static void
search_name(Search *search, const char *name)
{
	if (strcmp(name, "ctid") == 0)
		search->doubt = USES_CTID;
	foreach_oid(relid, objects_named(RELNAMENSP, name))
		if (search->doubt == NULL)
			search_view(search, relid);
	foreach_oid(function, objects_named(PROCNAMEARGSNSP, name))
		if (search->doubt == NULL)
			search_function(search, function);
}

/* Sets the doubt if there is one.  Returns whether the text may page. */
static bool
search_text(Search *search, const char *text)
{
	QbTokenizer tokens;
	bool may_page = false;

	check_stack_depth();
	for (qb_token_begin(&tokens, text, 0, 0);
		 tokens.token.kind != QB_TOKEN_END && search->doubt == NULL;
		 qb_token_next(&tokens))
	{
		const char *name = name_of(&tokens.token);

		may_page |= qb_token_is_word(&tokens.token, "offset") ||
					(name != NULL && strcmp(name, "row_number") == 0);
		if (name != NULL)
			search_name(search, name);
	}
	return may_page;
}

/* A statement that may page is in doubt unless its exemplars clear it. */
static void
search_exemplars(Search *search, const QbStatement *statement)
{
	if (statement->exemplars == NIL)
		search->doubt = PAGES;
	search->is_replay = true;
	foreach_ptr(QbExemplar, exemplar, statement->exemplars)
	{
		Query *query = qb_replay_prepare(statement, exemplar)->query;

		if (query == NULL)
			search->doubt = PAGES;
		if (search->doubt != NULL || search_node((Node *) query, search))
			break;
	}
	search->is_replay = false;
}

/* NULL if all we have is clipped, or the statement never had a text. */
static const char *
whole_text(const QbStatement *statement)
{
	const char *query = statement->query;

	if (statement->exemplars != NIL)
		return ((QbExemplar *) linitial(statement->exemplars))->text;
	if (query == NULL || query[0] == '\0' ||
		strlen(query) > QB_MAX_QUERY_BYTES - MAX_MULTIBYTE_CHAR_LEN)
		return NULL;
	return query;
}

static bool
scans_table(const QbStatement *statement, Oid root)
{
	foreach_ptr(QbPattern, pattern, statement->patterns)
		if (pattern->relid == root)
			return true;
	return list_length(statement->patterns) == QB_MAX_PATTERNS;
}

static const char *
statement_doubt(Oid root, const QbStatement *statement)
{
	Search search = {.root = root};
	const char *text = whole_text(statement);

	if (text == NULL)
		return scans_table(statement, root) ? UNKNOWN_TEXT : NULL;
	if (search_text(&search, text) && search.doubt == NULL &&
		scans_table(statement, root))
		search_exemplars(&search, statement);
	return search.doubt;
}

const char *
qb_ordering_readers_doubt(Oid root, List *statements)
{
	MemoryContext scratch = AllocSetContextCreate(
		CurrentMemoryContext, "query_booster readers", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	const char *doubt = NULL;
	bool is_read_remotely = false;

	foreach_ptr(QbStatement, statement, statements)
	{
		CHECK_FOR_INTERRUPTS();
		is_read_remotely |= statement->remote;
		if (statement->last_seen > GetCurrentTimestamp() - DOUBT_LASTS_US)
			doubt = statement_doubt(root, statement);
		MemoryContextReset(scratch);
		if (doubt != NULL)
			break;
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);

	/* We would not see a query that began there during the rewrite. */
	if (doubt == NULL && is_read_remotely && qb_replication_has_standby())
		return ON_STANDBY;
	return doubt;
}
