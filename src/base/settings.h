/*
 * settings.h
 *	  The query_booster.* settings.
 */
#ifndef QB_BASE_SETTINGS_H
#define QB_BASE_SETTINGS_H

#include "datatype/timestamp.h"

/* The highest value of max_key_columns. */
#define QB_KEY_COLUMNS_LIMIT 8

typedef enum QbMode
{
	QB_MODE_OFF,
	QB_MODE_RECOMMEND,
	QB_MODE_AUTO
} QbMode;

extern int qb_mode; /* a QbMode */
extern bool qb_paused;
extern int qb_naptime_ms;
extern int qb_min_calls;
extern int qb_min_rows;
extern double qb_min_scan_ratio;
extern double qb_min_gain;
extern int qb_max_key_columns;
extern int qb_max_indexes_per_table;
extern int qb_expire_after_s;
extern double qb_max_duty;
extern int qb_max_table_size_mb;
extern int qb_max_build_time_ms;
extern int qb_max_replication_lag_kb;
extern bool qb_save_constants;
extern char *qb_stop_at;

extern void qb_settings_init(void);

/* Bytes that we may use in a database whose tables take table_bytes. */
extern int64 qb_settings_storage_budget(int64 table_bytes);

/* Does "exclude" name this table, its schema or a table it is part of? */
extern bool qb_settings_excludes(Oid relid);

extern bool qb_settings_in_maintenance_window(TimestampTz when);

/* When the window that is open at when closes; when itself if none is. */
extern TimestampTz qb_settings_maintenance_window_end(TimestampTz when);

#endif /* QB_BASE_SETTINGS_H */
