/*
 * finding_volume.c
 *	  Statements that move too many bytes: to the client, or to disk.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/table.h"
#include "port/pg_bitutils.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "advise/finding_kind.h"
#include "base/table.h"

#define MIN_WIDE_ROWS 1000
#define MIN_WIDE_BYTES 500

#define MEGABYTE (1024.0 * 1024.0)

/* More than this is not tried, since the replay really takes it. */
#define MAX_WORK_MEM_MB 256

/* Statistics give the pointer's width for a value that is out of line. */
static double
stored_width(Oid relid, AttrNumber attnum)
{
	Relation table = table_open(relid, AccessShareLock);
	Oid toast = table->rd_rel->reltoastrelid;
	double rows = table->rd_rel->reltuples;
	double width = get_attavgwidth(relid, attnum);

	table_close(table, AccessShareLock);
	if (width == TOAST_POINTER_SIZE && OidIsValid(toast) && rows > 0)
		return Max(width, (double) qb_table_file_bytes(toast) / rows);
	return width;
}

static double
column_width(Oid relid, AttrNumber attnum)
{
	char *name = get_attname(relid, attnum, false);
	double widest = 0;

	foreach_oid(leaf, qb_table_leaves(relid))
	{
		double width = stored_width(leaf, get_attnum(leaf, name));

		widest = Max(widest, width);
	}
	return widest;
}

QbFinding *
qb_find_wide_read(const QbTrace *trace, List *others)
{
	StringInfo columns = makeStringInfo();
	double rows = trace->top->rows;
	double bytes = 0;
	Oid relid = InvalidOid;
	QbFinding *finding;

	if (rows < MIN_WIDE_ROWS || trace->replay->statement->writes != NIL)
		return NULL;
	foreach_node(TargetEntry, output, trace->replay->query->targetList)
	{
		double width;

		if (output->resjunk || output->resorigcol <= 0)
			continue;
		width = column_width(output->resorigtbl, output->resorigcol);
		if (width < MIN_WIDE_BYTES)
			continue;
		relid = output->resorigtbl;
		bytes += width;
		qb_finding_list_add(columns,
							qb_finding_column_name(relid, output->resorigcol));
	}
	if (!OidIsValid(relid))
		return NULL;

	finding = qb_finding_on_trace(trace, qb_table_root(relid));
	finding->evidence = psprintf(
		"It returns %s, about %.0f bytes a row, for %.0f rows: %s a call.",
		columns->data, bytes, rows, qb_finding_size(bytes * rows));
	finding->advice = psprintf(
		"Leave %s out of the select list, and fetch it by key for the rows\n"
		"that need it; or return fewer rows at a time.",
		columns->data);
	return finding;
}

/* The lowest step that wrote most of the trace's temporary files, or NULL. */
static const QbPlanStep *
spilling_step(const QbTrace *trace, double *bytes)
{
	*bytes = 0;
	foreach_ptr(QbPlanStep, step, trace->steps)
		*bytes = Max(*bytes, step->temp_bytes);
	foreach_ptr(QbPlanStep, step, trace->steps)
		if (step->temp_bytes > *bytes / 2)
			return step;
	return NULL;
}

static const char *
describe_step(const QbPlanStep *step)
{
	switch (step->tag)
	{
		case T_Sort:
		case T_IncrementalSort:
			return "A sort";
		case T_Hash:
		case T_HashJoin:
			return "A hash join";
		case T_Agg:
			return "An aggregate";
		default:
			return "A step that stores rows";
	}
}

QbFinding *
qb_find_spill(const QbTrace *trace, List *others)
{
	double bytes;
	const QbPlanStep *step = spilling_step(trace, &bytes);
	QbFinding *finding;

	if (step == NULL || bytes < MEGABYTE)
		return NULL;
	finding = qb_finding_on_trace(trace, step->relid);
	finding->evidence = psprintf(
		"%s did not fit in work_mem, and the statement wrote %s to disk.",
		describe_step(step), qb_finding_size(bytes));
	finding->advice =
		"Give that step fewer rows or narrower ones: filter first, and join wide\n"
		"columns on afterwards. Or raise work_mem for this statement alone.";

	/* Rows take more room in memory than on disk. */
	for (uint64 megabytes = pg_nextpower2_64((uint64) (2 * bytes / MEGABYTE));
		 megabytes <= MAX_WORK_MEM_MB; megabytes *= 2)
	{
		char *size = psprintf("%dMB", (int) megabytes);
		const QbTrace *roomy =
			qb_trace_run(qb_trace_variant(trace, NULL, "work_mem", size));
		double left;

		if (roomy == NULL)
			break;
		if (spilling_step(roomy, &left) != NULL)
			continue;
		finding->evidence = psprintf(
			"%s With work_mem at %s a replay wrote nothing, and took %.0f ms instead of %.0f ms.",
			finding->evidence, size, roomy->ms, trace->ms);
		finding->sql = psprintf("SET work_mem = '%s';", size);
		finding->ms_at_stake *= Max(1 - roomy->ms / trace->ms, 0);
		break;
	}
	return finding;
}
