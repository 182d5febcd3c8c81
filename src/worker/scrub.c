/*
 * scrub.c
 *	  Ridding our files of the values that version 0.1 put there.
 *
 * Nothing records that this was done.  So it also covers a file that comes
 * back from a backup, and a value that the catalog has ceased to show.  The
 * workload file is seen to as the store loads it.
 */
#include "postgres.h"

#include <unistd.h>

#include "access/xlog.h"
#include "miscadmin.h"
#include "parser/parse_utilcmd.h"
#include "storage/lmgr.h"
#include "utils/memutils.h"

#include "advise/finding.h"
#include "advise/fit.h"
#include "base/attempt.h"
#include "base/compat.h"
#include "base/multimap.h"
#include "base/settings.h"
#include "base/statefile.h"
#include "base/table.h"
#include "registry/journal.h"
#include "worker/scrub.h"
#include "workload/shape.h"

typedef struct Inquiry
{
	Oid relid;
	QbKind kind;
	const char *definition;
	bool shows_values;
} Inquiry;

/* Has it a string, or in its predicate a number that is not a length guard's?
 */
static bool
may_show_values(const char *definition)
{
	QbTokenizer tokens;
	const QbToken *token = &tokens.token;
	bool in_predicate = false;
	int guard_numbers = 0;

	for (qb_token_begin(&tokens, definition, 0, 0);
		 token->kind != QB_TOKEN_END; qb_token_next(&tokens))
	{
		in_predicate |= qb_token_is_word(token, "where");
		if (qb_token_is_word(token, "octet_length"))
			guard_numbers = 2; /* COALESCE(octet_length(x), 0) <= n */
		else if (token->kind == QB_TOKEN_CONSTANT &&
				 qb_token_is_value(token) &&
				 (token->start[token->length - 1] == '\'' ||
				  (in_predicate && guard_numbers-- <= 0)))
			return true;
	}
	return false;
}

static bool
index_shows_values(Oid leaf, const char *table, const char *definition)
{
	char *sql = psprintf("CREATE INDEX ON %s %s", table, definition);
	IndexStmt *index = (IndexStmt *) qb_step_parse(sql, T_IndexStmt);

	return qb_fit_check_index(leaf, transformIndexStmt(leaf, index, sql)) !=
		   NULL;
}

static bool
statistics_show_values(Oid leaf, const char *table, const char *definition)
{
	char *sql = psprintf("CREATE STATISTICS s %s FROM %s", definition, table);
	CreateStatsStmt *statistics = transformStatsStmt(
		leaf, (CreateStatsStmt *) qb_step_parse(sql, T_CreateStatsStmt), sql);

	foreach_node(StatsElem, element, statistics->exprs)
	{
		Node *folded;

		if (element->expr == NULL)
			continue;
		folded = qb_fit_fold_if_safe(element->expr);
		if (folded == NULL || qb_fit_shows_values(folded))
			return true;
	}
	return false;
}

/* If this raises, as for a column that is gone, the doubt stands. */
static void
inquire(void *arg)
{
	Inquiry *inquiry = arg;
	List *leaves = qb_table_leaves(inquiry->relid);
	Oid leaf = leaves != NIL ? linitial_oid(leaves) : inquiry->relid;
	const char *table;

	if (!ConditionalLockRelationOid(leaf, AccessShareLock))
	{
		inquiry->shows_values = false; /* until the next time */
		return;
	}
	table = qb_table_name(leaf);
	if (table != NULL)
		inquiry->shows_values =
			QB_KIND_IS_INDEX(inquiry->kind)
				? index_shows_values(leaf, table, inquiry->definition)
				: statistics_show_values(leaf, table, inquiry->definition);
}

/* A value stays only in a definition that we would still build. */
static bool
shows_values(QbMultimap *asked, Oid relid, QbKind kind, const char *definition)
{
	uint64 key = qb_optimization_hash(relid, definition);
	QbAttempt attempt = {.roll_back = true};
	Inquiry *inquiry = qb_multimap_first(asked, key);

	if (inquiry != NULL)
		return inquiry->shows_values;

	inquiry = palloc(sizeof(Inquiry));
	*inquiry =
		(Inquiry){relid, kind, definition,
				  QB_KIND_HAS_OBJECTS(kind) && may_show_values(definition)};
	qb_multimap_add(asked, key, inquiry);
	if (inquiry->shows_values)
	{
		qb_step_begin();
		attempt.role = qb_table_owner(relid);
		if (OidIsValid(attempt.role))
			(void) qb_attempt_run(&attempt, inquire, inquiry);
		qb_step_commit();
	}
	return inquiry->shows_values;
}

/* Its signature still identifies a ban, and the catalog has what is built. */
static void
clear_definition(QbOptimization *record)
{
	record->definition = "";
	record->overflow_definition = NULL;
}

static char *
without_values(const char *definition)
{
	return qb_shape_text(definition, 0, 0, QB_MAX_QUERY_BYTES);
}

/* One that is built keeps its definition until it is retired. */
static void
scrub_record(QbRegistry *registry, QbMultimap *asked, QbOptimization *record)
{
	bool is_advice = record->state == QB_STATE_RECOMMENDED;

	if (!(is_advice || record->state > QB_STATE_ACTIVE) ||
		!shows_values(asked, record->relid, record->kind, record->definition))
		return;

	clear_definition(record);
	if (is_advice)
		qb_registry_withdraw(registry, record);
}

static void
scrub_journal(QbCycle *cycle, void *arg)
{
	QbRegistry *registry = cycle->registry;
	QbMultimap *asked = qb_multimap_create();

	foreach_ptr(QbOptimization, record, list_copy(registry->optimizations))
		scrub_record(registry, asked, record);

	foreach_ptr(QbEvent, event, registry->events)
	{
		if (shows_values(asked, event->relid, event->kind, event->definition))
			event->definition = MemoryContextStrdup(
				registry->context, without_values(event->definition));
	}
}

void
qb_scrub_journal(QbCycle *cycle)
{
	if (!cycle->stopping)
		(void) qb_task_run(cycle, scrub_journal, NULL);
}

/* The best guess without a catalog.  A hash guard is newer than the fault. */
static bool
seems_to_show_values(const char *definition)
{
	const char *predicate = strstr(definition, " WHERE ");

	return predicate != NULL && strstr(predicate, ") & ") == NULL &&
		   may_show_values(predicate);
}

static bool
must_go(QbMultimap *asked, Oid relid, QbKind kind, const char *definition)
{
	return OidIsValid(MyDatabaseId)
			   ? shows_values(asked, relid, kind, definition)
			   : seems_to_show_values(definition);
}

/* For a journal that no job is going to load. */
static bool
scrub_unloaded(QbRegistry *journal)
{
	QbMultimap *asked = qb_multimap_create();
	bool changed = false;

	foreach_ptr(QbOptimization, record, list_copy(journal->optimizations))
	{
		if (!must_go(asked, record->relid, record->kind, record->definition))
			continue;
		clear_definition(record);
		if (record->state == QB_STATE_RECOMMENDED)
			journal->optimizations =
				list_delete_ptr(journal->optimizations, record);
		changed = true;
	}
	foreach_ptr(QbEvent, event, journal->events)
	{
		if (!must_go(asked, event->relid, event->kind, event->definition))
			continue;
		event->definition = without_values(event->definition);
		changed = true;
	}
	return changed;
}

void
qb_scrub_idle_journal(void)
{
	qb_journal_edit(MyDatabaseId, scrub_unloaded);
}

void
qb_scrub_files(void)
{
	bool no_worker_comes = qb_mode == QB_MODE_OFF || qb_paused ||
						   access(STANDBY_SIGNAL_FILE, F_OK) == 0;
	MemoryContext scratch;
	MemoryContext caller;

	if (IsUnderPostmaster)
		return;

	/* Every process would inherit what is left in the postmaster's memory. */
	scratch = AllocSetContextCreate(
		CurrentMemoryContext, "query_booster scrub", ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(scratch);
	foreach_oid(database, qb_statefile_list_databases())
	{
		qb_findings_scrub(database);
		if (no_worker_comes)
			qb_journal_edit(database, scrub_unloaded);
		qb_statefile_remove_copies(psprintf("%u.journal", database));
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
}
