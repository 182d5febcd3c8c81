/*
 * finding_keys.c
 *	  The columns by which to partition or shard a table.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_statistic.h"
#include "catalog/pg_type.h"
#include "commands/defrem.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"
#include "utils/typcache.h"

#include "advise/finding_kind.h"
#include "base/settings.h"
#include "base/table.h"

/* A large table has this many times min_rows.  The costliest are looked at. */
#define LARGE_FACTOR 5
#define MAX_TABLES 20

/* The share of a table's statements or calls that a key must serve. */
#define MIN_SHARE 0.25

/* A shard key needs many values, and none that would swamp a shard. */
#define MIN_SHARD_VALUES 32
#define MAX_SHARD_SKEW 0.1
#define SHARD_COUNT 4

/* A table is copied to all shards if it has this share of the rows or less. */
#define MAX_COPIED_SHARE 0.1

typedef struct Table
{
	Oid relid;
	double rows;
	List *readers;		/* QbStatement */
	Bitmapset *columns; /* those that are filtered on */
} Table;

/* The readers that filter on one column in some way. */
typedef struct Use
{
	AttrNumber attnum;
	int statements;
	double ms;
	double call_share;
	double time_share;
	bool is_common; /* enough of the readers, or of their calls */
} Use;

typedef struct Spread
{
	double distinct;
	double top_share; /* of the rows, held by the commonest value */
	double days;	  /* from first to last, for a time column */
} Spread;

static List *
large_tables(List *statements)
{
	List *tables = NIL;

	foreach_ptr(QbStatement, statement, statements)
		foreach_ptr(QbPattern, pattern, statement->patterns)
		{
			Table *table = NULL;

			foreach_ptr(Table, known, tables)
				if (known->relid == pattern->relid)
					table = known;
			if (table == NULL)
			{
				if (list_length(tables) == MAX_TABLES ||
					pattern->table_rows <
						(double) LARGE_FACTOR * qb_min_rows ||
					get_rel_relkind(pattern->relid) == '\0')
					continue;
				table = palloc0(sizeof(Table));
				table->relid = pattern->relid;
				tables = lappend(tables, table);
			}
			table->rows = Max(table->rows, pattern->table_rows);
			if (table->readers == NIL || llast(table->readers) != statement)
				table->readers = lappend(table->readers, statement);
			for (int i = 0; i < pattern->filter_count; i++)
				table->columns =
					bms_add_member(table->columns, pattern->filters[i].attnum);
		}
	return tables;
}

static bool
filters_on(const QbStatement *statement, Oid relid, AttrNumber attnum,
		   QbFilterKind kind)
{
	foreach_ptr(QbPattern, pattern, statement->patterns)
		for (int i = 0; i < pattern->filter_count; i++)
			if (pattern->relid == relid && !pattern->filters[i].wrapped &&
				pattern->filters[i].attnum == attnum &&
				pattern->filters[i].kind == kind)
				return true;
	return false;
}

static Use
measure_use(const Table *table, AttrNumber attnum, QbFilterKind kind)
{
	Use use = {.attnum = attnum};
	double calls = 0;
	double all_calls = 0;
	double all_ms = 0;

	foreach_ptr(QbStatement, statement, table->readers)
	{
		all_calls += statement->calls;
		all_ms += qb_finding_statement_ms(statement);
		if (!filters_on(statement, table->relid, attnum, kind))
			continue;
		use.statements++;
		calls += statement->calls;
		use.ms += qb_finding_statement_ms(statement);
	}
	use.call_share = calls / all_calls;
	use.time_share = all_ms > 0 ? use.ms / all_ms : 0;
	use.is_common = use.call_share >= MIN_SHARE ||
					use.statements >= MIN_SHARE * list_length(table->readers);
	return use;
}

static bool
is_time(Oid type)
{
	return type == DATEOID || type == TIMESTAMPOID || type == TIMESTAMPTZOID;
}

static double
days_spanned(HeapTuple statistics, int slot_kind, Oid type)
{
	AttStatsSlot slot;
	double first = 0;
	double last = 0;

	if (!get_attstatsslot(&slot, statistics, slot_kind, InvalidOid,
						  ATTSTATSSLOT_VALUES))
		return 0;
	for (int i = 0; i < slot.nvalues; i++)
	{
		double day =
			type == DATEOID
				? DatumGetDateADT(slot.values[i])
				: (double) DatumGetTimestamp(slot.values[i]) / USECS_PER_DAY;

		first = i == 0 ? day : Min(first, day);
		last = i == 0 ? day : Max(last, day);
	}
	free_attstatsslot(&slot);
	return last - first;
}

/* All zeroes if the column has not been analyzed. */
static Spread
measure_spread(const Table *table, AttrNumber attnum)
{
	HeapTuple tuple = SearchSysCache3(
		STATRELATTINH, ObjectIdGetDatum(table->relid), Int16GetDatum(attnum),
		BoolGetDatum(get_rel_relkind(table->relid) ==
					 RELKIND_PARTITIONED_TABLE));
	Oid type = get_atttype(table->relid, attnum);
	Form_pg_statistic statistics;
	Spread spread = {0};
	AttStatsSlot common;

	if (!HeapTupleIsValid(tuple))
		return spread;
	statistics = (Form_pg_statistic) GETSTRUCT(tuple);
	spread.distinct = statistics->stadistinct >= 0
						  ? statistics->stadistinct
						  : -statistics->stadistinct * table->rows;
	spread.top_share =
		Max(statistics->stanullfrac, 1 / Max(spread.distinct, 1));
	if (get_attstatsslot(&common, tuple, STATISTIC_KIND_MCV, InvalidOid,
						 ATTSTATSSLOT_NUMBERS))
	{
		spread.top_share = Max(spread.top_share, common.numbers[0]);
		free_attstatsslot(&common);
	}
	if (is_time(type))
	{
		double by_histogram =
			days_spanned(tuple, STATISTIC_KIND_HISTOGRAM, type);
		double by_common = days_spanned(tuple, STATISTIC_KIND_MCV, type);

		spread.days = Max(by_histogram, by_common);
	}
	ReleaseSysCache(tuple);
	return spread;
}

/* A name beside the table's own. */
static char *
sibling_name(Oid relid, const char *label)
{
	return quote_qualified_identifier(
		get_namespace_name(get_rel_namespace(relid)),
		makeObjectName(get_rel_name(relid), NULL, label));
}

static char *
create_copy(Oid relid, const char *copy, const char *method, AttrNumber key)
{
	return psprintf(
		"CREATE TABLE %s (LIKE %s INCLUDING ALL EXCLUDING INDEXES EXCLUDING STATISTICS)\n"
		"  PARTITION BY %s (%s);\n",
		copy, qb_table_name(relid), method,
		qb_finding_column_name(relid, key));
}

static char *
fill_copy(Oid relid, const char *copy)
{
	StringInfo columns = makeStringInfo();
	HeapTuple tuple;

	for (AttrNumber attnum = 1;
		 (tuple = SearchSysCache2(ATTNUM, ObjectIdGetDatum(relid),
								  Int16GetDatum(attnum))) != NULL;
		 attnum++)
	{
		Form_pg_attribute column = (Form_pg_attribute) GETSTRUCT(tuple);

		if (!column->attisdropped && column->attgenerated == '\0')
			qb_finding_list_add(columns,
								quote_identifier(NameStr(column->attname)));
		ReleaseSysCache(tuple);
	}
	return psprintf(
		"INSERT INTO %s (%s)\n  OVERRIDING SYSTEM VALUE SELECT %s FROM %s;",
		copy, columns->data, columns->data, qb_table_name(relid));
}

/* The bounds are found when it is run, so that it gives away no data. */
static char *
partition_sql(Oid relid, AttrNumber attnum, const char *unit)
{
	const char *copy = sibling_name(relid, "partitioned");
	const char *column = qb_finding_column_name(relid, attnum);
	const char *block = psprintf(
		"\nDECLARE qb_start timestamp;\nBEGIN\n"
		"  FOR qb_start IN SELECT DISTINCT date_trunc('%s', %s) FROM %s WHERE isfinite(%s) LOOP\n"
		"    EXECUTE format('CREATE TABLE %%I.%%I PARTITION OF %%s FOR VALUES FROM (%%L) TO (%%L)',\n"
		"      %s, %s || to_char(qb_start, 'YYYYMMDD'), %s,\n"
		"      qb_start, qb_start + interval '1 %s');\n"
		"  END LOOP;\nEND ",
		unit, column, qb_table_name(relid), column,
		quote_literal_cstr(get_namespace_name(get_rel_namespace(relid))),
		quote_literal_cstr(
			psprintf("%.*s",
					 pg_mbcliplen(get_rel_name(relid),
								  (int) strlen(get_rel_name(relid)),
								  NAMEDATALEN - sizeof("YYYYMMDD")),
					 get_rel_name(relid))),
		quote_literal_cstr(copy), unit);

	return psprintf("%sDO %s;\nCREATE TABLE %s PARTITION OF %s DEFAULT;\n%s",
					create_copy(relid, copy, "RANGE", attnum),
					strstr(block, "$$") == NULL ? psprintf("$$%s$$", block)
												: quote_literal_cstr(block),
					sibling_name(relid, "other"), copy,
					fill_copy(relid, copy));
}

/* Some dozens of partitions prune well, and still plan quickly. */
static const char *
interval_for(double days)
{
	if (days <= 45)
		return "day";
	if (days <= 180)
		return "week";
	return days <= 5 * DAYS_PER_YEAR ? "month" : "year";
}

static QbFinding *
find_partition_key(const Table *table)
{
	Use best = {0};
	QbFinding *finding;
	const char *column;
	double days;

	for (int i = -1; (i = bms_next_member(table->columns, i)) >= 0;)
	{
		Use use;

		if (!is_time(get_atttype(table->relid, (AttrNumber) i)))
			continue;
		use = measure_use(table, (AttrNumber) i, QB_FILTER_RANGE);
		if (use.call_share > best.call_share)
			best = use;
	}
	if ((!best.is_common && best.time_share < MIN_SHARE) ||
		(days = measure_spread(table, best.attnum).days) < 2)
		return NULL;

	column = qb_finding_column_name(table->relid, best.attnum);
	finding = palloc0(sizeof(QbFinding));
	finding->relid = table->relid;
	finding->ms_at_stake = best.ms;
	finding->evidence = psprintf(
		"%d of the %d statements that read it filter on a range of %s and would prune: "
		"%.0f%% of the calls and %.0f%% of the time. Its %.0f rows span %.0f days.",
		best.statements, list_length(table->readers), column,
		100 * best.call_share, 100 * best.time_share, table->rows, days);
	finding->advice = psprintf(
		"Partition by %s, a %s at a time. This makes a partitioned copy.\n"
		"Before you swap the names, stop writes and carry over indexes, foreign keys,\n"
		"triggers, policies, grants and sequence values. Unique keys must include %s.",
		column, interval_for(days), column);
	finding->sql =
		partition_sql(table->relid, best.attnum, interval_for(days));
	return finding;
}

List *
qb_find_partition_keys(List *statements)
{
	List *findings = NIL;

	foreach_ptr(Table, table, large_tables(statements))
		if (get_rel_relkind(table->relid) == RELKIND_RELATION &&
			qb_table_refusal(table->relid) == NULL)
			findings = lappend(findings, find_partition_key(table));
	return findings;
}

/* The column of a joined table that stands for the key, if any. */
static AttrNumber
matching_column(const QbStatement *statement, const Table *table,
				AttrNumber key, const QbPattern *other)
{
	AttrNumber namesake =
		get_attnum(other->relid, get_attname(table->relid, key, false));

	if (filters_on(statement, table->relid, key, QB_FILTER_JOIN) &&
		list_length(statement->patterns) == 2)
	{
		for (int i = 0; i < other->filter_count; i++)
			if (other->filters[i].kind == QB_FILTER_JOIN)
				return other->filters[i].attnum;
	}

	/* Equal constants on both sides are all that is left of such a join. */
	if (filters_on(statement, other->relid, namesake, QB_FILTER_POINT) ||
		(filters_on(statement, other->relid, namesake, QB_FILTER_JOIN) &&
		 filters_on(statement, table->relid, key, QB_FILTER_JOIN)))
		return namesake;
	return InvalidAttrNumber;
}

/* Say where the joined tables go, and add those that follow to *placed. */
static char *
place_neighbours(const Table *table, AttrNumber key, List **placed)
{
	StringInfo text = makeStringInfo();
	List *seen = list_make1_oid(table->relid);

	foreach_ptr(QbStatement, statement, table->readers)
		foreach_ptr(QbPattern, other, statement->patterns)
		{
			AttrNumber match;
			char *name;

			if (list_length(seen) > MAX_TABLES ||
				list_member_oid(seen, other->relid) ||
				(name = qb_table_name(other->relid)) == NULL)
				continue;
			seen = lappend_oid(seen, other->relid);
			match = matching_column(statement, table, key, other);
			if (match != InvalidAttrNumber)
			{
				appendStringInfo(text, "\nCo-locate %s by %s.", name,
								 qb_finding_column_name(other->relid, match));
				*placed = lappend_oid(*placed, other->relid);
			}
			else if (other->table_rows <= MAX_COPIED_SHARE * table->rows)
				appendStringInfo(text, "\nCopy %s to every shard.", name);
			else
				appendStringInfo(
					text, "\nJoins to %s cross shards unless it gets the key.",
					name);
		}
	return text->data;
}

static char *
shard_sql(Oid relid, AttrNumber key)
{
	const char *copy = sibling_name(relid, "sharded");
	StringInfo sql = makeStringInfo();

	appendStringInfoString(sql, create_copy(relid, copy, "HASH", key));
	for (int i = 0; i < SHARD_COUNT; i++)
		appendStringInfo(
			sql,
			"CREATE TABLE %s PARTITION OF %s FOR VALUES WITH (MODULUS %d, REMAINDER %d);\n",
			sibling_name(relid, psprintf("shard%d", i)), copy, SHARD_COUNT, i);
	appendStringInfoString(sql, fill_copy(relid, copy));
	return sql->data;
}

static QbFinding *
find_shard_key(const Table *table, List **placed)
{
	Use best = {0};
	Spread best_spread = {0};
	double best_share = 0;
	QbFinding *finding;
	const char *column;

	for (int i = -1; (i = bms_next_member(table->columns, i)) >= 0;)
	{
		Use use = measure_use(table, (AttrNumber) i, QB_FILTER_POINT);
		Use joins = measure_use(table, (AttrNumber) i, QB_FILTER_JOIN);
		Oid type = get_atttype(table->relid, (AttrNumber) i);
		Spread spread;

		/* One statement says little about how an application divides. */
		if (use.statements + joins.statements < 2 || !OidIsValid(type) ||
			!use.is_common || use.call_share + joins.call_share <= best_share)
			continue;
		spread = measure_spread(table, (AttrNumber) i);
		if (spread.distinct < MIN_SHARD_VALUES ||
			spread.top_share > MAX_SHARD_SKEW ||
			!OidIsValid(lookup_type_cache(type, TYPECACHE_HASH_EXTENDED_PROC)
							->hash_extended_proc))
			continue;
		best = use;
		best_spread = spread;
		best_share = use.call_share + joins.call_share;
	}
	if (best_share == 0)
		return NULL;

	column = qb_finding_column_name(table->relid, best.attnum);
	finding = palloc0(sizeof(QbFinding));
	finding->relid = table->relid;
	finding->ms_at_stake = best.ms;
	finding->evidence = psprintf(
		"%d of the %d statements that read it name values of %s and would reach only their shards: "
		"%.0f%% of the calls. It has about %.0f values, and the commonest is in %.1f%% of the rows.",
		best.statements, list_length(table->readers), column,
		100 * best.call_share, best_spread.distinct,
		100 * best_spread.top_share);
	finding->advice = psprintf(
		"If one machine is ever not enough, shard by %s.%s\n"
		"This makes a copy whose partitions can each become a foreign table.",
		column, place_neighbours(table, best.attnum, placed));
	finding->sql = shard_sql(table->relid, best.attnum);
	return finding;
}

List *
qb_find_shard_keys(List *statements)
{
	List *findings = NIL;
	List *placed = NIL;

	foreach_ptr(Table, table, large_tables(statements))
		if (!list_member_oid(placed, table->relid) &&
			qb_table_refusal(table->relid) == NULL)
			findings = lappend(findings, find_shard_key(table, &placed));
	return findings;
}
