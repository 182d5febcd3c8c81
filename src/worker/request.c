/*
 * request.c
 *	  Having a worker carry out a person's call.
 *
 * A concurrent build waits for the end of each transaction that it has seen
 * with an older snapshot, if only for the instant of a catalog lookup.  So the
 * caller commits whenever it sleeps, or each would wait for the other.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/spi.h"
#include "libpq/pqformat.h"
#include "libpq/pqmq.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "base/compat.h"
#include "base/install.h"
#include "base/table.h"
#include "worker/activity.h"
#include "worker/channel.h"
#include "worker/request.h"
#include "worker/slot.h"

#define QUEUE_POLL_MS 10
#define RELAY_POLL_MS 250
#define NOTICE_INTERVAL_MS 2000

/* Enough for the launcher to restart, or for a short parallel query to end. */
#define START_PATIENCE_MS 3000

typedef struct Request
{
	const QbJob *job;
	QbClaim claim;
	BackgroundWorkerHandle *worker; /* NULL until it is started */
	dsm_segment *segment;
	shm_mq_handle *queue;
	bool done;

	List *phases_announced;
	char *last_notice;
	TimestampTz last_notice_at;
} Request;

static bool visit_wanted;

/* Lets go of every lock and snapshot. */
static void
start_afresh(void)
{
	SPI_commit();
	InvalidateCatalogSnapshot();
}

static void
doze(long timeout_ms)
{
	start_afresh();
	(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
					 timeout_ms, PG_WAIT_EXTENSION);
	ResetLatch(MyLatch);

	/* Otherwise we would not notice until we next wrote to the client. */
	if (MyProcPort != NULL && WaitEventSetCanReportClosed() &&
		!pq_check_connection())
	{
		ClientConnectionLost = true;
		InterruptPending = true;
	}
	CHECK_FOR_INTERRUPTS();
}

static void
refuse_start(QbStart reason)
{
	ereport(ERROR, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
			errmsg("could not start a query_booster worker"),
			reason == QB_START_NO_LAUNCHER
				? errdetail("The query_booster launcher is not running.")
				: errdetail("All background worker processes are in use."),
			errhint("Raise \"max_worker_processes\" and restart the server."));
}

static void
start_worker(Request *request)
{
	TimestampTz since = GetCurrentTimestamp();

	for (;;)
	{
		QbStart result = qb_slot_start(MyDatabaseId, request->job,
									   dsm_segment_handle(request->segment),
									   &request->claim, &request->worker);

		if (result == QB_START_DONE)
			return;
		if (result == QB_START_BUSY)
		{
			qb_slot_preempt(MyDatabaseId);
			since = GetCurrentTimestamp();
		}
		else if (TimestampDifferenceExceeds(since, GetCurrentTimestamp(),
											START_PATIENCE_MS))
			refuse_start(result);
		doze(QUEUE_POLL_MS);
	}
}

static bool
is_first_mention(Request *request, const char *phase)
{
	foreach_ptr(char, announced, request->phases_announced)
		if (strcmp(announced, phase) == 0)
			return false;

	request->phases_announced =
		lappend(request->phases_announced, pstrdup(phase));
	return true;
}

/* Each phase is announced once, and after that only now and then. */
static void
announce(Request *request, const QbProgress *progress, const char *step)
{
	TimestampTz now = GetCurrentTimestamp();
	const char *table = NULL;
	StringInfoData notice;

	if (!qb_worker_job_can_pause(request->job->kind) ||
		progress->phase[0] == '\0')
		return;
	if (!is_first_mention(request, progress->phase) &&
		!TimestampDifferenceExceeds(request->last_notice_at, now,
									NOTICE_INTERVAL_MS))
		return;

	if (OidIsValid(progress->relid))
		table = qb_table_name(progress->relid);

	initStringInfo(&notice);
	appendStringInfoString(&notice, progress->phase);
	if (table != NULL)
		appendStringInfo(&notice, " (%s)", table);
	appendStringInfo(&notice, ": %.0f%%", progress->percent);
	if (step != NULL)
		appendStringInfo(&notice, ", %s", step);

	if (request->last_notice == NULL ||
		strcmp(request->last_notice, notice.data) != 0)
		ereport(NOTICE, errmsg_internal("%s", notice.data));
	request->last_notice = notice.data;
	request->last_notice_at = now;
}

static void
relay_report(StringInfo message)
{
	ErrorData report;

	pq_parse_errornotice(message, &report);

	/* The worker's end is not ours. */
	report.elevel = Min(report.elevel, ERROR);
	ThrowErrorData(&report);
}

static void
handle_message(Request *request, const void *data, Size length)
{
	StringInfoData message;
	QbProgress progress;

	initStringInfo(&message);
	appendBinaryStringInfo(&message, data, (int) length);

	switch (pq_getmsgbyte(&message))
	{
		case PqMsg_ErrorResponse:
		case PqMsg_NoticeResponse:
			relay_report(&message);
			break;
		case QB_MESSAGE_PROGRESS:
			pq_copymsgbytes(&message, (char *) &progress, sizeof(progress));
			announce(request, &progress, NULL);
			break;
		case QB_MESSAGE_DONE:
			request->done = true;
			break;
		default:
			break;
	}
	pfree(message.data);
}

/* Returns when the worker has hung up. */
static void
relay_messages(Request *request)
{
	shm_mq_set_handle(request->queue, request->worker);

	for (;;)
	{
		QbActivity activity;
		Size length;
		void *data;
		shm_mq_result result =
			shm_mq_receive(request->queue, &length, &data, true);

		if (result == SHM_MQ_DETACHED)
			return;
		if (result == SHM_MQ_SUCCESS)
		{
			handle_message(request, data, length);
			continue;
		}

		if (qb_activity_read(MyDatabaseId, &activity))
			announce(request, &activity.progress, activity.step);
		doze(RELAY_POLL_MS);
	}
}

static void
abandon(int code, Datum arg)
{
	const Request *request = (const Request *) DatumGetPointer(arg);

	if (request->claim.number != 0)
		qb_slot_abandon(&request->claim);
	dsm_detach(request->segment);
}

void
qb_request_run(const QbJob *job)
{
	Request *request;

	SPI_connect_ext(SPI_OPT_NONATOMIC);
	start_afresh();

	request = palloc0(sizeof(Request));
	request->job = job;
	request->segment = qb_channel_create(&request->queue);
	dsm_pin_mapping(request->segment);

	PG_ENSURE_ERROR_CLEANUP(abandon, PointerGetDatum(request));
	{
		start_worker(request);
		relay_messages(request);

		/*
		 * Its statistics are flushed, and its process free, when it is gone.
		 */
		start_afresh();
		(void) WaitForBackgroundWorkerShutdown(request->worker);
		if (!request->done)
			ereport(ERROR, errcode(ERRCODE_OPERATOR_INTERVENTION),
					errmsg("query_booster worker ended before its work was "
						   "done"),
					errhint("The server log may say why."));
	}
	PG_END_ENSURE_ERROR_CLEANUP(abandon, PointerGetDatum(request));

	dsm_detach(request->segment);
	SPI_finish();
}

static void
ask_for_visit(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_COMMIT && visit_wanted)
	{
		QbReport report = {.database = MyDatabaseId,
						   .due = GetCurrentTimestamp()};

		LWLockAcquire(qb_slot_lock, LW_EXCLUSIVE);
		qb_slot_report(&report);
		LWLockRelease(qb_slot_lock);
		visit_wanted = false;
	}
}

void
qb_request_visit_at_commit(void)
{
	static bool registered;

	if (!qb_install_preloaded())
		return;
	if (!registered)
		RegisterXactCallback(ask_for_visit, NULL);
	registered = true;
	visit_wanted = true;
}
