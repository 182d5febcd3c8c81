/*
 * finding_unused.c
 *	  Users' indexes and columns that are paid for and not read.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "advise/finding_kind.h"
#include "base/compat.h"
#include "base/settings.h"
#include "base/table.h"
#include "registry/mark.h"

#define MAX_TABLES 20

/* Unread columns matter once they take this many bytes of a row. */
#define MIN_UNREAD_BYTES 64

/*
 * Indexes that only serve reads, with any that makes each redundant.  Of two
 * equal ones, the later is the duplicate.  One that supplies statistics on an
 * expression, or may serve a foreign key, is of use without being scanned.
 */
static const char spare_indexes[] =
	"SELECT i.indexrelid, i.indrelid, twin.indexrelid "
	"FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid "
	"JOIN pg_class t ON t.oid = i.indrelid "
	"LEFT JOIN LATERAL ("
	" SELECT o.indexrelid FROM pg_index o"
	" JOIN pg_class oc ON oc.oid = o.indexrelid"
	" WHERE o.indrelid = i.indrelid AND o.indisvalid AND oc.relam = c.relam"
	" AND oc.relname !~ '^qb_' AND (o.indexrelid < i.indexrelid OR"
	"  o.indisunique OR o.indisclustered)"
	" AND (o.indkey, o.indclass, o.indcollation, o.indoption)::text ="
	"  (i.indkey, i.indclass, i.indcollation, i.indoption)::text"
	" AND (pg_get_expr(o.indexprs, o.indrelid), pg_get_expr(o.indpred, o.indrelid))"
	"  IS NOT DISTINCT FROM"
	"  (pg_get_expr(i.indexprs, i.indrelid), pg_get_expr(i.indpred, i.indrelid))"
	" ORDER BY 1 LIMIT 1) twin ON true "
	"WHERE t.reltuples >= $1::int8 AND t.relpersistence <> 't'"
	" AND c.relkind = 'i' AND NOT c.relispartition AND i.indisvalid"
	" AND NOT (i.indisunique OR i.indisexclusion OR i.indisclustered)"
	" AND (twin.indexrelid IS NOT NULL OR current_setting('track_counts')::bool"
	"  AND pg_stat_get_numscans(i.indexrelid) = 0 AND i.indexprs IS NULL"
	"  AND NOT EXISTS (SELECT FROM pg_constraint k WHERE k.contype = 'f'"
	"   AND k.conrelid = i.indrelid AND i.indkey[0] = ANY (k.conkey))) "
	"ORDER BY c.relpages DESC, 1 LIMIT 200";

/* Columns that no index, constraint, view, trigger or publication needs. */
static const char free_columns[] =
	"SELECT a.attnum::oid FROM pg_attribute a "
	"WHERE a.attrelid = $1 AND a.attnum > 0 AND NOT a.attisdropped"
	" AND NOT EXISTS (SELECT FROM pg_depend d"
	"  WHERE d.refclassid = 'pg_class'::regclass AND d.refobjid = $1"
	"  AND d.refobjsubid = a.attnum"
	"  AND (d.classid <> 'pg_attrdef'::regclass OR d.deptype = 'n')"
	"  AND NOT EXISTS (SELECT FROM pg_constraint k WHERE k.contype = 'n'"
	"   AND d.classid = 'pg_constraint'::regclass AND k.oid = d.objid))"
	" AND NOT EXISTS (SELECT FROM pg_trigger"
	"  WHERE tgrelid = $1 AND NOT tgisinternal)"
	" AND NOT EXISTS (SELECT FROM pg_publication p,"
	"  pg_get_publication_tables(p.pubname::text) t WHERE t.relid = $1) "
	"ORDER BY 1";

/* What the workload has done with a table. */
typedef struct Traffic
{
	Oid relid;
	double reads;
	double write_ms;
	TimestampTz since;
	Bitmapset *columns_read; /* offset as in a query's permissions */
} Traffic;

/* A list of OIDs for each row.  The caller's attempt undoes the setting. */
static List *
query_oids(const char *sql, Oid argument)
{
	MemoryContext caller = CurrentMemoryContext;
	Datum value = ObjectIdGetDatum(argument);
	Oid type = OIDOID;
	List *rows = NIL;

	set_config_option("search_path", "pg_catalog, pg_temp", PGC_USERSET,
					  PGC_S_SESSION, GUC_ACTION_SAVE, true, ERROR, false);
	set_config_option("jit", "off", PGC_USERSET, PGC_S_SESSION,
					  GUC_ACTION_SAVE, true, ERROR, false);
	SPI_connect();
	if (SPI_execute_with_args(sql, 1, &type, &value, NULL, true, 0) !=
		SPI_OK_SELECT)
		elog(ERROR, "could not read the catalog");

	MemoryContextSwitchTo(caller);
	for (uint64 i = 0; i < SPI_processed; i++)
	{
		List *row = NIL;

		for (int column = 1; column <= SPI_tuptable->tupdesc->natts; column++)
		{
			bool isnull;
			Datum oid = SPI_getbinval(SPI_tuptable->vals[i],
									  SPI_tuptable->tupdesc, column, &isnull);

			row =
				lappend_oid(row, isnull ? InvalidOid : DatumGetObjectId(oid));
		}
		rows = lappend(rows, row);
	}
	SPI_finish();
	return rows;
}

static Traffic
traffic_on(List *statements, Oid relid)
{
	Traffic traffic = {.relid = relid, .since = GetCurrentTimestamp()};

	foreach_ptr(QbStatement, statement, statements)
	{
		if (!qb_statement_touches(statement, relid))
			continue;
		traffic.since = Min(traffic.since, statement->first_seen);
		if (statement->writes == NIL)
			traffic.reads += statement->calls;
		foreach_ptr(QbWrite, write, statement->writes)
			if (write->relid == relid)
				traffic.write_ms += qb_finding_statement_ms(statement) /
									list_length(statement->writes);
	}
	return traffic;
}

static char *
time_watched(const Traffic *traffic)
{
	double minutes =
		(double) (GetCurrentTimestamp() - traffic->since) / USECS_PER_MINUTE;

	if (minutes < 2 * MINS_PER_HOUR)
		return psprintf("%.1f minutes", minutes);
	if (minutes < 2 * HOURS_PER_DAY * MINS_PER_HOUR)
		return psprintf("%.0f hours", minutes / MINS_PER_HOUR);
	return psprintf("%.0f days", minutes / MINS_PER_HOUR / HOURS_PER_DAY);
}

/* Writes are taken to cost in proportion to the bytes that they keep up. */
static QbFinding *
finding_on_bytes(const Traffic *traffic, double bytes)
{
	QbFinding *finding = palloc0(sizeof(QbFinding));

	finding->relid = traffic->relid;
	finding->ms_at_stake =
		traffic->write_ms * bytes /
		(bytes + (double) qb_table_bytes(traffic->relid) + 1);
	return finding;
}

static QbFinding *
describe_index(const Traffic *traffic, Oid index, Oid twin)
{
	double bytes = (double) qb_table_file_bytes(index);
	QbFinding *finding = finding_on_bytes(traffic, bytes);

	finding->index = index;
	if (OidIsValid(twin))
	{
		finding->evidence =
			psprintf("Index %s (%s) duplicates %s.", qb_table_name(index),
					 qb_finding_size(bytes), qb_table_name(twin));
		finding->advice = "The other index serves the same statements.";
	}
	else
	{
		finding->evidence = psprintf(
			"Index %s (%s) has no scan in the server's statistics. We have watched its table for %s, and seen %.0f reads.",
			qb_table_name(index), qb_finding_size(bytes),
			time_watched(traffic), traffic->reads);
		finding->advice =
			"First make sure that no rarer job needs it, nor a standby that query_booster\n"
			"has not been told of.";
	}
	finding->sql =
		psprintf("DROP INDEX CONCURRENTLY %s;", qb_table_name(index));
	return finding;
}

static bool
note_columns_read(Node *node, void *arg)
{
	Traffic *traffic = arg;

	if (node == NULL)
		return false;
	if (!IsA(node, Query))
		return expression_tree_walker(node, note_columns_read, arg);
	foreach_ptr(RTEPermissionInfo, table, QB_QUERY_PERMISSIONS((Query *) node))
		if (table->relid == traffic->relid)
			traffic->columns_read =
				bms_add_members(traffic->columns_read, table->selectedCols);
	return query_tree_walker((Query *) node, note_columns_read, arg, 0);
}

/* False if some statement may read columns that we cannot name. */
static bool
collect_columns_read(Traffic *traffic, List *statements)
{
	foreach_ptr(QbStatement, statement, statements)
	{
		const QbReplay *replay;

		if (!qb_statement_touches(statement, traffic->relid))
			continue;

		/* A replay need not keep what a write returns. */
		if (statement->writes != NIL &&
			(statement->query == NULL ||
			 strcasestr(statement->query, "returning") != NULL))
			return false;
		if (statement->patterns == NIL)
			continue;
		if (statement->exemplars == NIL)
			return false;
		replay = qb_replay_prepare(statement, linitial(statement->exemplars));
		if (replay->query == NULL)
			return false;
		note_columns_read((Node *) replay->query, traffic);
	}
	return !bms_is_member(-FirstLowInvalidHeapAttributeNumber,
						  traffic->columns_read);
}

static QbFinding *
find_unread_columns(List *statements, Oid relid)
{
	Traffic traffic = traffic_on(statements, relid);
	StringInfo columns = makeStringInfo();
	QbFinding *finding;
	double width = 0;
	double rows = 0;

	foreach_ptr(QbStatement, statement, statements)
		foreach_ptr(QbPattern, pattern, statement->patterns)
			if (pattern->relid == relid)
				rows = Max(rows, pattern->table_rows);
	if (rows < qb_min_rows || traffic.reads < qb_min_calls ||
		get_rel_relkind(relid) != RELKIND_RELATION ||
		qb_table_refusal(relid) != NULL ||
		!collect_columns_read(&traffic, statements))
		return NULL;

	foreach_ptr(List, row, query_oids(free_columns, relid))
	{
		AttrNumber attnum = (AttrNumber) linitial_oid(row);
		int bytes = get_attavgwidth(relid, attnum);

		if (bytes == 0 ||
			bms_is_member(attnum - FirstLowInvalidHeapAttributeNumber,
						  traffic.columns_read))
			continue;
		width += bytes;
		qb_finding_list_add(columns, qb_finding_column_name(relid, attnum));
	}
	if (width < MIN_UNREAD_BYTES)
		return NULL;

	finding = finding_on_bytes(&traffic, width * rows);
	finding->evidence = psprintf(
		"Written and never read in %s of watching and %.0f reads: %s. That is %.0f bytes a row, %s in all.",
		time_watched(&traffic), traffic.reads, columns->data, width,
		qb_finding_size(width * rows));
	finding->advice = psprintf(
		"If no rarer job or export reads them either, stop writing these columns or\n"
		"move them to a table of their own: %s.",
		columns->data);
	return finding;
}

List *
qb_find_unused_data(List *statements, bool (*used_elsewhere)(Oid index))
{
	List *findings = NIL;
	List *written = NIL;

	foreach_ptr(List, row, query_oids(spare_indexes, (Oid) qb_min_rows))
	{
		Oid index = linitial_oid(row);
		Oid twin = lthird_oid(row);
		Traffic traffic =
			traffic_on(statements, qb_table_root(lsecond_oid(row)));

		if (qb_mark_read(RelationRelationId, index) == NULL &&
			qb_table_refusal(lsecond_oid(row)) == NULL &&
			(OidIsValid(twin) ||
			 (traffic.reads >= qb_min_calls && !used_elsewhere(index))))
			findings =
				lappend(findings, describe_index(&traffic, index, twin));
	}

	foreach_ptr(QbStatement, statement, statements)
		foreach_ptr(QbWrite, write, statement->writes)
			if (write->rows_inserted > 0 && list_length(written) < MAX_TABLES)
				written = list_append_unique_oid(written, write->relid);
	foreach_oid(relid, written)
		findings = lappend(findings, find_unread_columns(statements, relid));
	return findings;
}
