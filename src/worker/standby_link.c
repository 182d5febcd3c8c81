/*
 * standby_link.c
 *	  A libpq connection that can be interrupted and has a time limit.
 *
 * libpq's own connect_timeout does not apply to a connection made without
 * blocking, so every wait here is on our latch, up to our deadline.
 */
#include "postgres.h"

#include <libpq-fe.h>

#include "catalog/pg_foreign_server.h"
#include "catalog/pg_user_mapping.h"
#include "commands/defrem.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "storage/latch.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "base/compat.h"
#include "worker/standby_link.h"

Oid
qb_link_option_catalog(const char *name)
{
	PQconninfoOption *options = PQconndefaults();
	const PQconninfoOption *option = options;
	Oid catalog;

	if (options == NULL)
		ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY),
				errmsg("could not get libpq's connection options"));

	while (option->keyword != NULL && strcmp(option->keyword, name) != 0)
		option++;

	/*
	 * "D" marks options for debugging.  "*" marks secrets, and everyone can
	 * read a server's options.
	 */
	if (option->keyword == NULL || strchr(option->dispchar, 'D') != NULL ||
		strcmp(name, "client_encoding") == 0)
		catalog = InvalidOid;
	else if (strchr(option->dispchar, '*') != NULL ||
			 strcmp(name, "user") == 0)
		catalog = UserMappingRelationId;
	else
		catalog = ForeignServerRelationId;

	PQconninfoFree(options);
	return catalog;
}

static void
fail(QbLink *link, const char *message)
{
	if (link->error == NULL)
		link->error = pnstrdup(message, strcspn(message, "\n"));
}

static void
set_deadline(QbLink *link, int timeout_ms)
{
	link->deadline =
		TimestampTzPlusMilliseconds(GetCurrentTimestamp(), timeout_ms);
}

/* Returns false if the socket was not ready by the deadline. */
static bool
await_socket(QbLink *link, int event)
{
	for (;;)
	{
		long left_ms = TimestampDifferenceMilliseconds(GetCurrentTimestamp(),
													   link->deadline);
		int events;

		if (left_ms == 0)
		{
			link->timed_out = true;
			fail(link, "it did not answer in time");
			return false;
		}

		events = WaitLatchOrSocket(
			MyLatch, event | WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
			PQsocket(link->connection), left_ms, PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
		if (events & event)
			return true;
	}
}

void
qb_link_open(QbLink *link, List *options, int timeout_ms)
{
	const char **names = palloc0((list_length(options) + 3) * sizeof(char *));
	const char **values = palloc0((list_length(options) + 3) * sizeof(char *));
	PostgresPollingStatusType status = PGRES_POLLING_WRITING;
	int count = 0;

	names[count] = "fallback_application_name";
	values[count++] = "query_booster";
	names[count] = "client_encoding";
	values[count++] = GetDatabaseEncodingName();
	foreach_node(DefElem, option, options)
	{
		names[count] = option->defname;
		values[count++] = defGetString(option);
	}

	set_deadline(link, timeout_ms);
	link->connection = PQconnectStartParams(names, values, false);
	while (status != PGRES_POLLING_OK)
	{
		if (PQstatus(link->connection) == CONNECTION_BAD)
		{
			fail(link, PQerrorMessage(link->connection));
			return;
		}
		if (!await_socket(link, status == PGRES_POLLING_READING
									? WL_SOCKET_READABLE
									: WL_SOCKET_WRITEABLE))
			return;
		status = PQconnectPoll(link->connection);
	}
}

/* NULL after the last result, and on failure. */
static PGresult *
next_result(QbLink *link)
{
	while (PQisBusy(link->connection))
	{
		if (!await_socket(link, WL_SOCKET_READABLE))
			return NULL;
		if (!PQconsumeInput(link->connection))
		{
			fail(link, PQerrorMessage(link->connection));
			return NULL;
		}
	}
	return PQgetResult(link->connection);
}

static List *
copy_rows(const PGresult *result)
{
	List *rows = NIL;

	for (int row = 0; row < PQntuples(result); row++)
	{
		List *values = NIL;

		for (int column = 0; column < PQnfields(result); column++)
			values = lappend(values, pstrdup(PQgetvalue(result, row, column)));
		rows = lappend(rows, values);
	}
	return rows;
}

List *
qb_link_query(QbLink *link, const char *sql, int timeout_ms)
{
	List *rows = NIL;
	PGresult *result;

	if (link->error != NULL)
		return NIL;

	/* The other side is not to go on after we have given up. */
	set_deadline(link, timeout_ms);
	if (!PQsendQuery(link->connection,
					 psprintf("SET LOCAL search_path = pg_catalog; "
							  "SET LOCAL statement_timeout = %d; %s",
							  timeout_ms, sql)))
		fail(link, PQerrorMessage(link->connection));

	while (link->error == NULL && (result = next_result(link)) != NULL)
	{
		if (PQresultStatus(result) == PGRES_TUPLES_OK)
			rows = copy_rows(result);
		else if (PQresultStatus(result) != PGRES_COMMAND_OK)
			fail(link, PQresultErrorMessage(result));
		PQclear(result);
	}
	return link->error == NULL ? rows : NIL;
}

void
qb_link_close(QbLink *link)
{
	PQfinish(link->connection);
	link->connection = NULL;
}
