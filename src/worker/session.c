/*
 * session.c
 *	  The worker's connection to its database.
 *
 * A database's owner can give any user setting a value for all who connect.
 * Those that shape plans and memory use stay, since they hold for the users'
 * statements too.  Those that change who we are, what SQL means, where objects
 * go or whether work can finish are overridden.
 */
#include "postgres.h"

#include "access/xact.h"
#include "mb/pg_wchar.h"
#include "postmaster/bgworker.h"
#include "utils/guc.h"

#include "capture/capture.h"
#include "worker/session.h"

/*
 * A lock is waited for in mid-step, with a snapshot and other locks that hold
 * vacuum back.  So the step fails instead, and is tried again later.
 */
#define LOCK_TIMEOUT "150ms"

static const struct
{
	const char *name;
	const char *value;
} fixed_settings[] = {
	{"application_name", "query_booster"},
	{"array_nulls", "on"},
	{"backslash_quote", "safe_encoding"},
	{"bytea_output", "hex"},
	{"check_function_bodies", "on"},
	{"client_connection_check_interval", "0"},
	{"client_min_messages", "notice"},
	{"DateStyle", "ISO, MDY"},
	{"debug_parallel_query", "off"},
	{"debug_print_parse", "off"},
	{"debug_print_plan", "off"},
	{"debug_print_rewritten", "off"},
	{"default_table_access_method", "heap"},
	{"default_transaction_deferrable", "off"},
	{"default_transaction_isolation", "read committed"},
	{"default_transaction_read_only", "off"},
	{"exit_on_error", "off"},
	{"extra_float_digits", "1"},
	{"force_parallel_mode", "off"},
	{"gin_fuzzy_search_limit", "0"},
	{"idle_in_transaction_session_timeout", "0"},
	{"idle_session_timeout", "0"},
	{"IntervalStyle", "postgres"},
	{"quote_all_identifiers", "off"},
	{"row_security", "on"},
	{"search_path", "pg_catalog, pg_temp"},
	{"standard_conforming_strings", "on"},
	{"statement_timeout", "0"},
	{"synchronous_commit", "local"},
	{"transaction_timeout", "0"},
	{"transform_null_equals", "off"},
};

static void
override(const char *name, const char *value)
{
	SetConfigOption(name, value, PGC_SUSET, PGC_S_OVERRIDE);
}

void
qb_session_open(Oid database)
{
	qb_capture_suspended = true;

	/* Not every version of the server has every one of them. */
	for (size_t i = 0; i < lengthof(fixed_settings); i++)
		if (GetConfigOption(fixed_settings[i].name, true, false) != NULL)
			override(fixed_settings[i].name, fixed_settings[i].value);

	BackgroundWorkerInitializeConnectionByOid(database, InvalidOid, 0);

	StartTransactionCommand();
	override("role", "none");
	override("client_encoding", GetDatabaseEncodingName());

	/* This beats the database's setting, but lets a step set its own. */
	SetConfigOption("lock_timeout", LOCK_TIMEOUT, PGC_SUSET, PGC_S_SESSION);
	CommitTransactionCommand();
}
