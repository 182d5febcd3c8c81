/*
 * query_booster.c
 *	  The library's entry point.
 */
#include "postgres.h"

#include "fmgr.h"
#include "miscadmin.h"
#include "utils/guc.h"

#include "base/install.h"
#include "base/settings.h"
#include "build/reorder.h"
#include "capture/capture.h"
#include "steer/steer.h"
#include "worker/guard.h"
#include "worker/scrub.h"
#include "worker/worker.h"
#include "workload/store.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);

void
_PG_init(void)
{
	qb_settings_init();
	qb_install_init();

	/* A restore must be able to create the extension without preloading. */
	if (!process_shared_preload_libraries_in_progress)
		return;

	qb_scrub_files();
	qb_store_init();
	qb_capture_init();
	qb_steer_init();
	qb_reorder_init();
	qb_guard_init();
	qb_worker_init();
	MarkGUCPrefixReserved("query_booster");
}
