/*
 * activity.c
 *	  What a database's worker is doing now.
 *
 * An index build is one call into the server, during which the worker reports
 * nothing.  The server's own progress counters fill the gap.
 */
#include "postgres.h"

#include "commands/progress.h"

#include "worker/activity.h"

/* How far a build has come as each stage begins; a rough guess. */
#define LOAD_PERCENT 50
#define CHECK_INDEX_PERCENT 75
#define CHECK_TABLE_PERCENT 85

static double
share(const volatile int64 *counters, int done, int total)
{
	double whole = (double) counters[total];

	return whole > 0 ? Min(1.0, (double) counters[done] / whole) : 0;
}

static void
describe(QbActivity *activity, const char *step, double from, double to,
		 double done)
{
	activity->step = step;
	activity->progress.percent = from + (to - from) * done;
}

/* The counters may change under us, which costs only a little accuracy. */
static void
describe_index_build(QbActivity *activity, const volatile int64 *counters)
{
	const char *waiting = "waiting for other transactions";
	double blocks =
		share(counters, PROGRESS_SCAN_BLOCKS_DONE, PROGRESS_SCAN_BLOCKS_TOTAL);
	double tuples = share(counters, PROGRESS_CREATEIDX_TUPLES_DONE,
						  PROGRESS_CREATEIDX_TUPLES_TOTAL);

	switch (counters[PROGRESS_CREATEIDX_PHASE])
	{
		case PROGRESS_CREATEIDX_PHASE_WAIT_1:
			describe(activity, waiting, 0, 0, 0);
			break;
		case PROGRESS_CREATEIDX_PHASE_BUILD:
			if (counters[PROGRESS_CREATEIDX_TUPLES_TOTAL] > 0)
				describe(activity, "writing the index", LOAD_PERCENT,
						 CHECK_INDEX_PERCENT, tuples);
			else
				describe(activity, "reading the table", 0, LOAD_PERCENT,
						 blocks);
			break;
		case PROGRESS_CREATEIDX_PHASE_WAIT_2:
			describe(activity, waiting, 0, CHECK_INDEX_PERCENT, 1);
			break;
		case PROGRESS_CREATEIDX_PHASE_VALIDATE_IDXSCAN:
		case PROGRESS_CREATEIDX_PHASE_VALIDATE_SORT:
			describe(activity, "checking the index", 0, CHECK_INDEX_PERCENT,
					 1);
			break;
		case PROGRESS_CREATEIDX_PHASE_VALIDATE_TABLESCAN:
			describe(activity, "checking the table", CHECK_TABLE_PERCENT, 100,
					 blocks);
			break;
		case PROGRESS_CREATEIDX_PHASE_WAIT_3:
			describe(activity, waiting, 0, 100, 1);
			break;
		default:
			break;
	}
}

bool
qb_activity_read(Oid database, QbActivity *activity)
{
	QbSlot slot;

	if (!qb_slot_read(database, &slot) || slot.proc == NULL)
		return false;

	*activity = (QbActivity){.pid = slot.proc->pid,
							 .job = slot.job.kind,
							 .started_at = slot.started_at,
							 .progress = slot.progress};

	if (slot.activity != NULL &&
		slot.activity->st_progress_command == PROGRESS_COMMAND_CREATE_INDEX)
		describe_index_build(activity, slot.activity->st_progress_param);
	return true;
}
