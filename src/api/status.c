/*
 * status.c
 *	  status(): health, and what is wrong with the set-up.
 *
 * Each line has a fixed name, a value for people, a number for monitoring
 * systems and, if something needs attention, a problem that says what to do.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/timestamp.h"

#include "api/listing.h"
#include "base/compat.h"
#include "base/install.h"
#include "base/settings.h"
#include "base/table.h"
#include "registry/mark.h"
#include "registry/registry.h"
#include "worker/health.h"
#include "worker/slot.h"
#include "worker/standby.h"
#include "workload/store.h"

PG_FUNCTION_INFO_V1(qb_status);

static void
add_line(QbListing *listing, const char *name, const char *value,
		 double number, const char *problem)
{
	qb_listing_add_text(listing, name);
	qb_listing_add_text(listing, value);
	qb_listing_add_or_null(listing, Float8GetDatum(number), value != NULL);
	qb_listing_add_text(listing, problem);
	qb_listing_end_row(listing);
}

static void
add_flag(QbListing *listing, const char *name, bool value, const char *problem)
{
	add_line(listing, name, value ? "yes" : "no", value, problem);
}

static void
add_count(QbListing *listing, const char *name, double count)
{
	add_line(listing, name, psprintf("%.0f", count), count, NULL);
}

static void
add_bytes(QbListing *listing, const char *name, int64 bytes,
		  const char *problem)
{
	Datum pretty = DirectFunctionCall1(pg_size_pretty, Int64GetDatum(bytes));

	add_line(listing, name, TextDatumGetCString(pretty), (double) bytes,
			 problem);
}

static void
add_time(QbListing *listing, const char *name, TimestampTz when)
{
	add_line(listing, name, when != 0 ? timestamptz_to_str(when) : NULL,
			 (double) timestamptz_to_time_t(when), NULL);
}

static void
add_settings(QbListing *listing)
{
	add_line(listing, "mode",
			 GetConfigOption("query_booster.mode", false, false), qb_mode,
			 NULL);
	add_flag(listing, "paused", qb_paused,
			 qb_paused ? "Nothing is tuned until query_booster.paused is "
						 "turned off."
					   : NULL);
	add_flag(listing, "in_maintenance_window",
			 qb_settings_in_maintenance_window(GetCurrentTimestamp()), NULL);
	add_flag(listing, "in_recovery", RecoveryInProgress(), NULL);
	add_flag(listing, "track_counts", pgstat_track_counts,
			 pgstat_track_counts
				 ? NULL
				 : "Turn track_counts on: without it, the use of indexes and "
				   "the writes to tables cannot be seen.");
}

static void
add_workers(QbListing *listing)
{
	QbLauncherState launcher;
	int workers;
	double elapsed_ms;
	double duty = 0;

	qb_slot_read_launcher(&launcher, &workers);
	elapsed_ms = (GetCurrentTimestamp() - launcher.working_since) / 1000.0;
	if (elapsed_ms > 0)
		duty = launcher.work_ms / elapsed_ms;

	add_flag(listing, "launcher_running", launcher.proc != NULL,
			 launcher.proc != NULL
				 ? NULL
				 : "Nothing is tuned without the launcher. See the server "
				   "log; max_worker_processes may be too low.");
	add_count(listing, "workers_running", workers);
	add_count(listing, "workers_started", (double) launcher.workers_started);
	add_flag(listing, "worker_slot_free", launcher.starved_since == 0,
			 launcher.starved_since == 0
				 ? NULL
				 : psprintf("No worker could start since %s. Raise "
							"max_worker_processes, which is %d.",
							timestamptz_to_str(launcher.starved_since),
							max_worker_processes));
	add_line(listing, "duty_used", psprintf("%.2f%%", 100 * duty), duty, NULL);
	add_line(listing, "duty_allowance",
			 psprintf("%.1f s", launcher.allowance_ms / 1000),
			 launcher.allowance_ms / 1000, NULL);
	add_count(listing, "yields", (double) launcher.yields);
}

static void
add_last_error(QbListing *listing)
{
	QbLastError error;

	if (!qb_health_last_error(MyDatabaseId, &error))
	{
		add_line(listing, "last_error", NULL, 0, NULL);
		return;
	}

	add_line(listing, "last_error",
			 psprintf("%s: %s %s", timestamptz_to_str(error.at),
					  unpack_sql_state(error.sqlstate), error.message),
			 (double) timestamptz_to_time_t(error.at),
			 error.overcome ? NULL
							: "The last cycle failed. The server log has the "
							  "whole message.");
}

static void
add_store(QbListing *listing)
{
	QbStoreUsage usage;

	qb_store_usage(&usage);
	add_count(listing, "statements", usage.statements);
	add_count(listing, "statements_capacity", usage.capacity);
	add_count(listing, "statements_evicted", (double) usage.evicted);
	add_count(listing, "statements_evicted_ms", usage.evicted_ms);
}

static void
add_optimizations(QbListing *listing)
{
	QbRegistry *registry = qb_registry_load_brief(CurrentMemoryContext);
	int64 budget = qb_settings_storage_budget(qb_table_database_bytes());
	int counts[QB_STATE_KEPT + 1] = {0};
	int64 bytes;

	qb_registry_keep_tables(registry, qb_listing_may_see_table);
	foreach_ptr(QbOptimization, optimization, registry->optimizations)
		counts[optimization->state]++;
	bytes = qb_registry_used_bytes(registry);

	add_time(listing, "last_cycle", registry->last_cycle);
	for (int state = 0; state <= QB_STATE_KEPT; state++)
		add_count(listing,
				  psprintf("optimizations_%s",
						   qb_optimization_state_name((QbState) state)),
				  counts[state]);
	add_bytes(listing, "storage_used", bytes,
			  bytes > budget ? "Nothing more is built until "
							   "query_booster.storage_budget is raised."
							 : NULL);
	add_bytes(listing, "storage_budget", budget, NULL);
}

/* The reasons name hosts and users, which not everyone may see. */
static void
add_standbys(QbListing *listing)
{
	List *standbys = qb_standby_list();

	add_count(listing, "standbys", list_length(standbys));
	if (!qb_listing_may_see_all() || RecoveryInProgress())
		return;

	foreach_ptr(QbStandby, standby, standbys)
		add_line(listing, psprintf("standby %s", standby->name),
				 qb_standby_state_name(standby->state),
				 standby->state == QB_STANDBY_PULLED, standby->problem);
}

Datum
qb_status(PG_FUNCTION_ARGS)
{
	QbListing listing;

	qb_listing_begin(&listing, fcinfo);
	if (!qb_install_preloaded())
	{
		add_flag(&listing, "preloaded", false,
				 "Add query_booster to shared_preload_libraries in "
				 "postgresql.conf and restart the server.");
		PG_RETURN_VOID();
	}

	qb_install_require();
	add_flag(&listing, "preloaded", true, NULL);
	add_settings(&listing);
	add_workers(&listing);
	add_last_error(&listing);
	add_store(&listing);
	add_optimizations(&listing);
	add_standbys(&listing);
	PG_RETURN_VOID();
}
