/*
 * settings.c
 *	  The query_booster.* settings.
 *
 * Those with a syntax of their own are parsed to check them and again at each
 * use, which is rare.
 */
#include "postgres.h"

#include <limits.h>
#include <math.h>

#include "catalog/partition.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "base/compat.h"
#include "base/exclusion.h"
#include "base/settings.h"
#include "base/window.h"

/* A budget given as a share is never less, so small databases get tuned. */
#define MIN_SHARE_BYTES (256.0 * 1024 * 1024)
#define MAX_BUDGET_BYTES 1e18

int qb_mode = QB_MODE_AUTO;
bool qb_paused = false;
int qb_naptime_ms = 60 * 1000;
int qb_min_calls = 3;
int qb_min_rows = 10000;
double qb_min_scan_ratio = 0.25;
double qb_min_gain = 0.2;
int qb_max_key_columns = 4;
int qb_max_indexes_per_table = 8;
int qb_expire_after_s = SECS_PER_DAY;
double qb_max_duty = 0.1;
int qb_max_table_size_mb = 100 * 1024;
int qb_max_build_time_ms = SECS_PER_HOUR * 1000;
int qb_max_replication_lag_kb = 256 * 1024;
bool qb_save_constants = true;
char *qb_stop_at = NULL;

static char *storage_budget = NULL;
static char *exclude = NULL;
static char *maintenance_window = NULL;

static const struct config_enum_entry modes[] = {
	{"auto", QB_MODE_AUTO, false},
	{"recommend", QB_MODE_RECOMMEND, false},
	{"off", QB_MODE_OFF, false},
	{"on", QB_MODE_AUTO, true},
	{"true", QB_MODE_AUTO, true},
	{"false", QB_MODE_OFF, true},
	{NULL, 0, false}};

/* Work out a budget such as "50 %" or "2gb", or say what is wrong with it. */
static const char *
parse_budget(const char *input, int64 table_bytes, double *bytes)
{
	static const char *const units[] = {"B", "kB", "MB", "GB", "TB"};
	char *rest;
	double amount = strtod(input, &rest);
	char unit[4] = "";
	char excess;

	if (rest == input || !isfinite(amount) ||
		sscanf(rest, " %3s %c", unit, &excess) == 2)
		return "A budget is a share of the tables, as in 50%, or a size, as in 2GB.";
	if (amount < 0)
		return "A budget cannot be negative.";

	*bytes = 0;
	if (amount == 0 && unit[0] == '\0')
		return NULL;
	if (strcmp(unit, "%") == 0)
	{
		if (amount > 0)
			*bytes = Max(amount / 100 * (double) table_bytes, MIN_SHARE_BYTES);
		return NULL;
	}
	for (int i = 0; i < lengthof(units); i++)
	{
		if (pg_strcasecmp(unit, units[i]) == 0)
		{
			*bytes = ldexp(amount, 10 * i);
			return NULL;
		}
	}
	return "The unit must be one of %, B, kB, MB, GB and TB.";
}

static bool
accept_unless(const char *fault)
{
	if (fault != NULL)
		GUC_check_errdetail("%s", fault);
	return fault == NULL;
}

static bool
check_storage_budget(char **value, void **extra, GucSource source)
{
	double bytes;

	return accept_unless(parse_budget(*value, 0, &bytes));
}

static bool
check_exclude(char **value, void **extra, GucSource source)
{
	List *exclusions;

	return accept_unless(qb_exclusion_parse(*value, &exclusions));
}

static bool
check_maintenance_window(char **value, void **extra, GucSource source)
{
	Bitmapset *minutes;

	return accept_unless(qb_window_parse(*value, &minutes));
}

/* In these helpers the variable's initial value is the default. */
static void
define_int(const char *name, const char *description, int *variable, int min,
		   int max, GucContext context, int unit)
{
	DefineCustomIntVariable(name, description, NULL, variable, *variable, min,
							max, context, unit, NULL, NULL, NULL);
}

static void
define_share(const char *name, const char *description, double *variable,
			 double min, GucContext context)
{
	DefineCustomRealVariable(name, description, NULL, variable, *variable, min,
							 1, context, 0, NULL, NULL, NULL);
}

static void
define_bool(const char *name, const char *description, bool *variable,
			GucContext context)
{
	DefineCustomBoolVariable(name, description, NULL, variable, *variable,
							 context, 0, NULL, NULL, NULL);
}

static void
define_thresholds(void)
{
	define_int("query_booster.min_calls",
			   "Sets how often a statement must run before it is tuned.",
			   &qb_min_calls, 1, INT_MAX, PGC_SUSET, 0);
	define_int("query_booster.min_rows",
			   "Sets how many rows a table must have before it is tuned.",
			   &qb_min_rows, 0, INT_MAX, PGC_SUSET, 0);
	define_share("query_booster.min_scan_ratio",
				 "Sets the share of a table past which a scan is tuned.",
				 &qb_min_scan_ratio, 0, PGC_SUSET);
	define_share("query_booster.min_gain",
				 "Sets the share of time that a change must save to be kept.",
				 &qb_min_gain, 0, PGC_SUSET);
	define_int("query_booster.max_key_columns",
			   "Sets the most key columns that an index may have.",
			   &qb_max_key_columns, 1, QB_KEY_COLUMNS_LIMIT, PGC_SUSET, 0);
	define_int("query_booster.max_indexes_per_table",
			   "Sets the most indexes that may be added to one table.",
			   &qb_max_indexes_per_table, 0, 1000, PGC_SUSET, 0);
	define_int("query_booster.expire_after",
			   "Sets how long an unused optimization is kept.",
			   &qb_expire_after_s, 1, INT_MAX, PGC_SUSET, GUC_UNIT_S);
}

static void
define_brakes(void)
{
	define_bool("query_booster.paused", "Stops all tuning on this server.",
				&qb_paused, PGC_SIGHUP);
	define_share("query_booster.max_duty",
				 "Sets the share of time that background tuning may take.",
				 &qb_max_duty, 0.001, PGC_SIGHUP);
	define_int("query_booster.max_table_size",
			   "Sets the size past which a table only gets recommendations.",
			   &qb_max_table_size_mb, 0, INT_MAX, PGC_SUSET, GUC_UNIT_MB);
	define_int("query_booster.max_build_time",
			   "Sets the time after which a build or a trial is given up.",
			   &qb_max_build_time_ms, 1, INT_MAX, PGC_SUSET, GUC_UNIT_MS);
	define_int("query_booster.max_replication_lag",
			   "Sets the replication lag past which builds wait.",
			   &qb_max_replication_lag_kb, 0, INT_MAX, PGC_SUSET, GUC_UNIT_KB);
	DefineCustomStringVariable(
		"query_booster.storage_budget",
		"Sets the space for added indexes, as a size or a share of the tables.",
		NULL, &storage_budget, "50%", PGC_SUSET, 0, check_storage_budget, NULL,
		NULL);
	DefineCustomStringVariable(
		"query_booster.exclude",
		"Lists the schemas and tables that are never changed.", NULL, &exclude,
		"", PGC_SUSET, GUC_LIST_INPUT, check_exclude, NULL, NULL);
	DefineCustomStringVariable(
		"query_booster.maintenance_window",
		"Sets when rewriting a table may make other sessions wait.", NULL,
		&maintenance_window, "", PGC_SUSET, GUC_LIST_INPUT,
		check_maintenance_window, NULL, NULL);
}

void
qb_settings_init(void)
{
	DefineCustomEnumVariable(
		"query_booster.mode",
		"Sets whether changes are made, only recommended, or neither.", NULL,
		&qb_mode, QB_MODE_AUTO, modes, PGC_SUSET, 0, NULL, NULL, NULL);
	define_int("query_booster.naptime", "Sets the time between tuning cycles.",
			   &qb_naptime_ms, 10, INT_MAX, PGC_SIGHUP, GUC_UNIT_MS);
	define_bool("query_booster.save_constants",
				"Allows statements' constants to be saved and exported.",
				&qb_save_constants, PGC_SUSET);
	define_thresholds();
	define_brakes();
	DefineCustomStringVariable(
		"query_booster.stop_at",
		"Makes the worker wait at the named point, for tests.", NULL,
		&qb_stop_at, "", PGC_SIGHUP, GUC_NOT_IN_SAMPLE, NULL, NULL, NULL);
}

int64
qb_settings_storage_budget(int64 table_bytes)
{
	double bytes = 0;

	(void) parse_budget(storage_budget, table_bytes, &bytes);
	return (int64) Min(bytes, MAX_BUDGET_BYTES);
}

bool
qb_settings_excludes(Oid relid)
{
	List *exclusions;

	(void) qb_exclusion_parse(exclude, &exclusions);
	if (exclusions == NIL)
		return false;

	foreach_oid(table, lcons_oid(relid, get_rel_relispartition(relid)
											? get_partition_ancestors(relid)
											: NIL))
	{
		if (qb_exclusion_matches(exclusions, table))
			return true;
	}
	return false;
}

bool
qb_settings_in_maintenance_window(TimestampTz when)
{
	return qb_settings_maintenance_window_end(when) > when;
}

TimestampTz
qb_settings_maintenance_window_end(TimestampTz when)
{
	Bitmapset *minutes;

	(void) qb_window_parse(maintenance_window, &minutes);
	return qb_window_end(minutes, when);
}
