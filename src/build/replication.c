/*
 * replication.c
 *	  What the connected standbys and subscribers report.
 */
#include "postgres.h"

#include "executor/spi.h"
#include "utils/backend_status.h"
#include "utils/guc.h"
#include "utils/snapmgr.h"

#include "build/replication.h"

/* Tools such as pg_receivewal stream WAL too, but replay none. */
#define FROM_STANDBYS                                                         \
	" FROM pg_stat_replication r"                                             \
	" LEFT JOIN pg_replication_slots s ON s.active_pid = r.pid"               \
	" WHERE s.slot_type IS DISTINCT FROM 'logical'"                           \
	" AND r.replay_lsn IS NOT NULL"

/* A standby that has a slot reports through the slot. */
#define STANDBY_XMIN "COALESCE(s.xmin, r.backend_xmin)"

/* The bigint that the query returns, with 0 for null. */
static int64
query_number(const char *query)
{
	int guc_level = NewGUCNestLevel();
	Datum value;
	bool is_null;
	int64 number;

	(void) set_config_option("search_path", "pg_catalog, pg_temp", PGC_USERSET,
							 PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);

	/* The server would show what it did at this transaction's first look. */
	pgstat_clear_backend_activity_snapshot();
	PushActiveSnapshot(GetTransactionSnapshot());
	SPI_connect();
	if (SPI_execute(query, true, 1) != SPI_OK_SELECT)
		elog(ERROR, "could not read the state of replication");
	value = SPI_getbinval(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1,
						  &is_null);
	number = is_null ? 0 : DatumGetInt64(value);
	SPI_finish();
	PopActiveSnapshot();
	AtEOXact_GUC(false, guc_level);
	return number;
}

int64
qb_replication_lag_bytes(void)
{
	return query_number("SELECT max(pg_current_wal_lsn() - replay_lsn)::int8"
						" FROM pg_stat_replication");
}

bool
qb_replication_has_snapshot_before(TransactionId transaction)
{
	return query_number(psprintf("SELECT count(*)" FROM_STANDBYS
								 " AND age(" STANDBY_XMIN
								 ") >= age('%u'::xid)",
								 transaction)) > 0;
}

bool
qb_replication_has_standby(void)
{
	return query_number("SELECT count(*)" FROM_STANDBYS) > 0;
}

bool
qb_replication_has_silent_standby(void)
{
	return query_number("SELECT count(*)" FROM_STANDBYS " AND " STANDBY_XMIN
						" IS NULL") > 0;
}

bool
qb_replication_has_absent_standby(void)
{
	return query_number("SELECT count(*) FROM pg_replication_slots"
						" WHERE slot_type = 'physical' AND NOT active"
						" AND restart_lsn IS NOT NULL"
						" AND wal_status <> 'lost'") > 0;
}
