/*
 * standby.c
 *	  Pulling the standbys' workloads and their use of our indexes.
 *
 * No transaction is open while we wait for a standby.  A server counts only
 * once it has shown itself to be a physical copy of this database, so its OIDs
 * are ours, and a restored dump never tunes for the original's standbys.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "commands/dbcommands.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/fmgrprotos.h"
#include "utils/hsearch.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/attempt.h"
#include "base/compat.h"
#include "base/progress.h"
#include "base/settings.h"
#include "build/step.h"
#include "registry/mark.h"
#include "worker/standby.h"
#include "worker/standby_link.h"
#include "workload/transfer.h"

#define ANSWER_TIMEOUT_MS 2000
#define EXPORT_TIMEOUT_MS 30000

/* A standby that stays silent may cost this share of the time, at most. */
#define SILENCE_SHARE 0.01

typedef struct Pull
{
	QbStandby *standby;
	QbLink link;
	List *options;
	const char *document;
	int withheld; /* statements whose constants its role may not see */
} Pull;

typedef struct IndexUsage
{
	Oid index;
	int64 scans;
} IndexUsage;

static HTAB *index_usage;
static bool usage_known = true;

/* A failure becomes the link's. */
static void
attempt_step(Pull *pull, void (*step)(void *arg))
{
	QbAttempt attempt = {0};

	if (pull->link.error != NULL)
		return;

	qb_step_begin();
	if (!qb_attempt_run(&attempt, step, pull))
		pull->link.error = attempt.message;
	qb_step_commit();
}

static void
read_options(void *arg)
{
	Pull *pull = arg;
	const QbStandby *standby = pull->standby;
	Node *database = (Node *) makeString(get_database_name(MyDatabaseId));

	pull->options = list_make1(makeDefElem("dbname", database, -1));
	pull->options =
		list_concat(pull->options, GetForeignServer(standby->server)->options);
	pull->options =
		list_concat(pull->options,
					GetUserMapping(standby->owner, standby->server)->options);
}

static bool
is_true(const char *value)
{
	return strcmp(value, "t") == 0;
}

/* Returns false for the primary itself, and on failure. */
static bool
is_our_standby(QbLink *link)
{
	List *rows = qb_link_query(
		link,
		psprintf("SELECT system_identifier = '%lld' AND d.oid = '%u', "
				 "pg_is_in_recovery(), "
				 "pg_has_role('pg_read_all_stats', 'USAGE') "
				 "FROM pg_control_system(), pg_database d "
				 "WHERE d.datname = current_database()",
				 (long long) GetSystemIdentifier(), MyDatabaseId),
		ANSWER_TIMEOUT_MS);

	if (link->error != NULL)
		return false;

	if (rows == NIL || !is_true(linitial(linitial(rows))))
		link->error = "it is not a physical copy of this database";
	else if (!is_true(lsecond(linitial(rows))))
		return false;
	else if (!is_true(lthird(linitial(rows))))
		link->error = "the user mapping's role lacks pg_read_all_stats";
	return link->error == NULL;
}

static void
fetch_index_usage(QbLink *link)
{
	List *rows =
		qb_link_query(link,
					  "SELECT indexrelid, idx_scan FROM pg_stat_user_indexes "
					  "WHERE starts_with(indexrelname, '" QB_NAME_PREFIX "')",
					  EXPORT_TIMEOUT_MS);

	foreach_ptr(List, row, rows)
	{
		Oid index = atooid(linitial(row));
		bool found;
		IndexUsage *usage =
			hash_search(index_usage, &index, HASH_ENTER, &found);

		usage->scans =
			(found ? usage->scans : 0) + strtoi64(lsecond(row), NULL, 10);
	}
}

static void
import_document(void *arg)
{
	Pull *pull = arg;
	Datum document =
		DirectFunctionCall1(jsonb_in, CStringGetDatum(pull->document));

	pull->withheld =
		qb_import_workload(DatumGetJsonbP(document), InvalidOid).withheld;
}

static QbStandbyState
fetch_all(Pull *pull)
{
	QbLink *link = &pull->link;
	List *rows;

	attempt_step(pull, read_options);
	if (link->error == NULL)
		qb_link_open(link, pull->options, ANSWER_TIMEOUT_MS);
	if (!is_our_standby(link))
		return link->error == NULL ? QB_STANDBY_IS_PRIMARY
								   : QB_STANDBY_FAILING;

	fetch_index_usage(link);
	rows = qb_link_query(link, "SELECT query_booster.export_workload()",
						 EXPORT_TIMEOUT_MS);
	if (rows != NIL)
	{
		pull->document = linitial(linitial(rows));
		attempt_step(pull, import_document);
	}
	return link->error == NULL ? QB_STANDBY_PULLED : QB_STANDBY_FAILING;
}

static void
pull_from(QbStandby *standby, bool asked)
{
	MemoryContext context = AllocSetContextCreate(
		CurrentMemoryContext, "query_booster pull", ALLOCSET_DEFAULT_SIZES);
	MemoryContext outer = MemoryContextSwitchTo(context);
	TimestampTz started_at = GetCurrentTimestamp();
	bool was_failing = standby->state == QB_STANDBY_FAILING;
	bool had_problem = standby->problem != NULL;
	Pull pull = {.standby = standby};

	standby->state = fetch_all(&pull);
	qb_link_close(&pull.link);
	MemoryContextSwitchTo(outer);

	standby->retry_at = 0;
	if (pull.link.timed_out)
		standby->retry_at =
			started_at +
			(int64) ((double) (GetCurrentTimestamp() - started_at) /
					 SILENCE_SHARE);

	standby->problem = NULL;
	if (pull.link.error != NULL)
	{
		standby->problem =
			psprintf("Could not pull from it: %s. Until that works, or the "
					 "server is dropped, no index expires.",
					 pull.link.error);
		if (asked || !was_failing)
			ereport(
				WARNING, errcode(ERRCODE_CONNECTION_FAILURE),
				errmsg("could not pull from standby \"%s\"", standby->name),
				errhint("query_booster.status() shows why."));
	}
	else if (pull.withheld > 0)
	{
		standby->problem = psprintf(
			"%d of its statements cannot be tuned, because the user mapping's "
			"role may not read their tables. Grant it pg_read_all_data, and "
			"BYPASSRLS if they have row-level security.",
			pull.withheld);
		if (asked || !had_problem)
			ereport(
				WARNING, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg(
					"standby \"%s\" withholds the constants of some statements",
					standby->name),
				errdetail("%s", standby->problem));
	}
	MemoryContextDelete(context);
}

bool
qb_standby_pull(bool asked)
{
	HASHCTL info = {.keysize = sizeof(Oid), .entrysize = sizeof(IndexUsage)};
	bool has_trusted = false;
	List *standbys;

	if (qb_mode == QB_MODE_OFF)
		return false;

	qb_step_begin();
	standbys = qb_standby_list();
	qb_step_commit();
	if (standbys == NIL)
		return false;

	index_usage = hash_create("query_booster standby scans", 64, &info,
							  HASH_ELEM | HASH_BLOBS);
	foreach_ptr(QbStandby, standby, standbys)
	{
		if (standby->state == QB_STANDBY_UNTRUSTED)
			continue;

		has_trusted = true;
		qb_progress_report("asking standbys", InvalidOid, 0);
		if (asked || standby->retry_at <= GetCurrentTimestamp())
			pull_from(standby, asked);
		if (standby->state == QB_STANDBY_FAILING)
			usage_known = false;
	}
	qb_standby_save(standbys);
	return has_trusted;
}

bool
qb_standby_may_hold(Oid table)
{
	foreach_ptr(QbStandby, standby, qb_standby_list())
	{
		Pull pull = {.standby = standby};
		List *locks = NIL;

		if (standby->state == QB_STANDBY_UNTRUSTED)
			continue;
		if (standby->state == QB_STANDBY_FAILING)
			return true;

		read_options(&pull);
		qb_link_open(&pull.link, pull.options, ANSWER_TIMEOUT_MS);
		if (is_our_standby(&pull.link))
			locks = qb_link_query(
				&pull.link,
				psprintf("SELECT pid FROM pg_locks "
						 "WHERE database = '%u' AND relation = '%u'",
						 MyDatabaseId, table),
				ANSWER_TIMEOUT_MS);
		qb_link_close(&pull.link);
		if (locks != NIL || pull.link.error != NULL)
			return true;
	}
	return false;
}

int64
qb_standby_index_scans(Oid index)
{
	const IndexUsage *usage = NULL;

	if (index_usage != NULL)
		usage = hash_search(index_usage, &index, HASH_FIND, NULL);
	return usage != NULL ? usage->scans : 0;
}

bool
qb_standby_usage_known(void)
{
	return usage_known;
}
