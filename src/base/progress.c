/*
 * progress.c
 *	  Saying what long work is doing, and pausing it for tests.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "postmaster/interrupt.h"
#include "storage/latch.h"
#include "utils/guc.h"
#include "utils/wait_event.h"

#include "base/progress.h"
#include "base/settings.h"

QbProgressListener qb_progress_listener = NULL;

void
qb_progress_report(const char *phase, Oid relid, double percent)
{
	if (qb_progress_listener != NULL)
		qb_progress_listener(phase, relid, Max(0, Min(percent, 100)));
}

void
qb_progress_stop_point(const char *name)
{
	if (pg_strcasecmp(qb_stop_at, name) != 0)
		return;

	ereport(LOG, errmsg("stopped at \"%s\"", name));
	for (;;)
	{
		CHECK_FOR_INTERRUPTS();
		if (ConfigReloadPending)
		{
			ConfigReloadPending = false;
			ProcessConfigFile(PGC_SIGHUP);
		}
		if (pg_strcasecmp(qb_stop_at, name) != 0)
			return;

		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_EXIT_ON_PM_DEATH, -1,
						 PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
	}
}
