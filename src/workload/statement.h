/*
 * statement.h
 *	  What we know about one statement, as copied out of the store.
 *
 * Counts and times are totals over all calls, scaled up for sampling.  They
 * all decay at one rate, so their ratios hold, and not within the first hour.
 */
#ifndef QB_WORKLOAD_STATEMENT_H
#define QB_WORKLOAD_STATEMENT_H

#include "access/attnum.h"
#include "datatype/timestamp.h"
#include "nodes/bitmapset.h"
#include "nodes/pg_list.h"

#include "workload/token.h"

#define QB_MAX_EXEMPLARS 5
#define QB_MAX_FILTERS 8
#define QB_MAX_PATTERNS 64
#define QB_MAX_WRITES 32
#define QB_MAX_QUERY_BYTES 2048

/* For an exemplar's text, parameters and settings together. */
#define QB_MAX_EXEMPLAR_BYTES 32768

typedef struct QbStatementKey
{
	Oid database;
	Oid role;
	uint64 shape;
	uint64 context; /* tells apart one text under two search paths */
} QbStatementKey;

typedef struct QbParam
{
	Oid type;
	char *value; /* in text form; NULL for a null */
} QbParam;

typedef struct QbSetting
{
	char *name;
	char *value;
} QbSetting;

/* A runnable instance.  PL/pgSQL variables have become $n parameters. */
typedef struct QbExemplar
{
	char *text;		/* one statement, perhaps inside PREPARE, DECLARE, ... */
	List *params;	/* QbParam, for $1 onwards */
	List *settings; /* QbSetting: those that give meaning or shape the plan */
	bool generic_plan;	/* the session forces generic plans */
	int cursor_options; /* CURSOR_OPT_* bits that it was planned with */
	uint64 row_limit;	/* rows the caller stopped at, or 0 for all */
	double elapsed_ms;
	bool failed; /* the call raised an error; elapsed_ms means nothing */
	bool secret; /* it may hold a password or key, and stays in memory */
} QbExemplar;

typedef enum QbFilterKind
{
	QB_FILTER_POINT,
	QB_FILTER_RANGE,
	QB_FILTER_JOIN,
	QB_FILTER_CONTAINMENT,
	QB_FILTER_TEXT_SEARCH,
	QB_FILTER_OTHER
} QbFilterKind;

typedef struct QbFilter
{
	AttrNumber attnum; /* in the pattern's table */
	QbFilterKind kind;
	bool wrapped; /* the column is inside an expression */
} QbFilter;

/* One table access.  Partitions roll up to their root. */
typedef struct QbPattern
{
	Oid relid;
	int filter_count;
	QbFilter filters[QB_MAX_FILTERS];
	double calls;	 /* those whose rows were counted */
	double total_ms; /* the statement's time in those calls */
	double rows_scanned;
	double rows_kept;	  /* after the scan's own filters */
	double rows_joined;	  /* of those, the most that survive its joins */
	double rows_sorted;	  /* fed to a sort under a LIMIT, or to min or max */
	double rows_returned; /* what came out of that */
	double pages_read;
	double table_rows; /* not a total: the latest estimate */
} QbPattern;

/* What a statement writes to one table. */
typedef struct QbWrite
{
	Oid relid; /* the root, for a partition */
	double rows_inserted;
	double rows_updated;
	double rows_deleted;
	Bitmapset *updated_columns; /* plain attribute numbers of relid */
} QbWrite;

typedef struct QbStatement
{
	QbStatementKey key;
	int64 queryid; /* the server's own, or 0 */
	char *query;   /* with placeholders for constants; may be clipped */
	double calls;
	double total_ms;
	double cancelled_calls;

	/* Never decayed, so that two readings give the mean between them. */
	double lifetime_calls;
	double lifetime_ms;

	double recent_ms;	   /* per call, over about the last eight recorded */
	double recent_buffers; /* likewise */
	TimestampTz first_seen;
	TimestampTz last_seen;

	/*
	 * The last call that raised an error which another plan might not have;
	 * or 0.  Failed calls are in no count or time above, so a statement that
	 * has only ever failed has no calls.  Its patterns still name its tables.
	 */
	TimestampTz last_failed;
	int last_sqlstate;

	bool remote;	   /* seen on a standby, or imported */
	bool keep_private; /* save_constants was off, or an exemplar is secret */

	/* For an imported statement, its server and its last_seen there; or 0. */
	uint64 origin;
	TimestampTz origin_seen;

	/* QbExemplar, each with other constants; slowest first, a failed one last
	 */
	List *exemplars;
	char *no_exemplar_reason; /* if there are none */
	List *patterns;			  /* QbPattern */
	List *writes;			  /* QbWrite */
} QbStatement;

/* The OIDs of the tables, all roots, that the statement reads or writes. */
extern List *qb_statement_tables(const QbStatement *statement);

/* Has it never had a call that did not fail? */
extern bool qb_statement_only_failed(const QbStatement *statement);

/* The exemplar of its last failure, or NULL. */
extern QbExemplar *qb_statement_failed_exemplar(const QbStatement *statement);

/* For list_sort(). */
extern int qb_statement_most_time_first(const ListCell *a, const ListCell *b);

/* Does the statement read or write this table, a root? */
extern bool qb_statement_touches(const QbStatement *statement, Oid relid);

/*
 * Are they on one table, with the same filters?  Filters are in column order.
 */
extern bool qb_pattern_matches(const QbPattern *a, const QbPattern *b);

/* Add weight times the totals of from. */
extern void qb_pattern_add(QbPattern *to, const QbPattern *from,
						   double weight);

/* Note a filter.  A column keeps the one that an index serves best. */
extern void qb_pattern_add_filter(QbPattern *pattern, QbFilter filter);

/* Equal for two exemplars of a statement that have the same constants. */
extern uint64 qb_exemplar_constants(const QbExemplar *exemplar);

/* Start reading its text, with strings as its session read them. */
extern void qb_exemplar_tokens(const QbExemplar *exemplar,
							   QbTokenizer *tokens);

/* Is it within QB_MAX_EXEMPLAR_BYTES? */
extern bool qb_exemplar_fits(const QbExemplar *exemplar);

/* May an exemplar carry this setting into a replay? */
extern bool qb_exemplar_allows_setting(const char *name, const char *value);

#endif /* QB_WORKLOAD_STATEMENT_H */
