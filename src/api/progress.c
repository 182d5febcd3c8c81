/*
 * progress.c
 *	  progress(): what this database's worker is doing now.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/timestamp.h"

#include "api/listing.h"
#include "base/install.h"
#include "worker/activity.h"

PG_FUNCTION_INFO_V1(qb_progress);

Datum
qb_progress(PG_FUNCTION_ARGS)
{
	QbActivity activity;
	const QbProgress *progress = &activity.progress;
	QbListing listing;

	qb_install_require();
	qb_listing_begin(&listing, fcinfo);
	if (!qb_activity_read(MyDatabaseId, &activity) ||
		!qb_listing_may_see_table(progress->relid))
		PG_RETURN_VOID();

	qb_listing_add(&listing, Int32GetDatum(activity.pid));
	qb_listing_add_text(&listing, qb_worker_job_name(activity.job));
	qb_listing_add(&listing, TimestampTzGetDatum(activity.started_at));
	qb_listing_add_text(&listing, progress->phase[0] != '\0' ? progress->phase
															 : "starting");
	qb_listing_add_or_null(&listing, ObjectIdGetDatum(progress->relid),
						   OidIsValid(progress->relid));
	qb_listing_add(&listing, Float8GetDatum(progress->percent));
	qb_listing_add_text(&listing, activity.step);
	qb_listing_end_row(&listing);
	PG_RETURN_VOID();
}
