/*
 * track.c
 *	  How statements fare in users' sessions, from one cycle to the next.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "worker/track.h"
#include "workload/store.h"

/* An exemplar that takes this much longer than is usual may show skew. */
#define OUTLIER_RATIO 4.0
#define OUTLIER_MS 0.5

static QbSpan
span_from(const QbReading *reading, const QbStatement *statement)
{
	QbSpan span = {.calls = statement->lifetime_calls};
	double total_ms = statement->lifetime_ms;

	/* The counters start again when a statement is evicted and comes back. */
	if (reading != NULL && reading->at >= statement->first_seen &&
		reading->calls <= span.calls)
	{
		span.calls -= reading->calls;
		total_ms -= reading->total_ms;
	}
	if (span.calls > 0)
		span.mean_ms = total_ms / span.calls;
	return span;
}

QbSpan
qb_track_latest(const QbTrack *track, const QbStatement *statement)
{
	return span_from(track->readings ? llast(track->readings) : NULL,
					 statement);
}

QbSpan
qb_track_since(const QbTrack *track, const QbStatement *statement,
			   TimestampTz since)
{
	foreach_ptr(QbReading, reading, track->readings)
		if (reading->at >= since)
			return span_from(reading, statement);
	return qb_track_latest(track, statement);
}

static void
add_reading(QbCycle *cycle, QbTrack *track, const QbStatement *statement,
			TimestampTz at)
{
	MemoryContext previous = MemoryContextSwitchTo(cycle->registry->context);
	QbReading *reading = palloc(sizeof(QbReading));

	reading->at = at;
	reading->calls = statement->lifetime_calls;
	reading->total_ms = statement->lifetime_ms;
	track->readings = lappend(track->readings, reading);
	MemoryContextSwitchTo(previous);
}

void
qb_track_read(QbCycle *cycle, const QbStatement *statement)
{
	QbTrack *track = qb_registry_track(cycle->registry, &statement->key);

	/* Publication takes readings that are newer than the cycle's copy. */
	if (track->readings != NIL &&
		((QbReading *) llast(track->readings))->at >= cycle->started_at)
		return;
	if (qb_track_latest(track, statement).calls > 0)
		add_reading(cycle, track, statement, cycle->started_at);
}

/* Calls made while we were building ran under the old layout. */
static const QbStatement *
as_of_now(const QbStatement *statement)
{
	const QbStatement *current = qb_store_get(&statement->key);

	return current != NULL ? current : statement;
}

uint64
qb_track_outliers(const QbStatement *statement, double usual_ms)
{
	uint64 digest = 0;

	foreach_ptr(QbExemplar, exemplar, statement->exemplars)
		if (exemplar->elapsed_ms > usual_ms * OUTLIER_RATIO + OUTLIER_MS)
			digest += hash_bytes_extended(
				(const unsigned char *) &exemplar->elapsed_ms,
				sizeof(exemplar->elapsed_ms), 0);
	return digest;
}

void
qb_track_check(QbTrack *track, const QbStatement *statement, double usual_ms)
{
	track->checked_at = GetCurrentTimestamp();
	track->checked_ms = usual_ms;
	track->checked_buffers = statement->recent_buffers;
	track->checked_exemplars = qb_track_outliers(statement, usual_ms);
}

/* Only such a publication gives a reading and the check the same time. */
bool
qb_track_awaits_calls(const QbTrack *track)
{
	foreach_ptr(QbReading, reading, track->readings)
		if (reading->at == track->checked_at)
			return true;
	return false;
}

void
qb_track_published(QbCycle *cycle, List *standings)
{
	foreach_ptr(QbStanding, standing, standings)
	{
		const QbComparison *found = standing->comparison;
		const QbStatement *statement = as_of_now(standing->statement);
		QbTrack *track = qb_registry_track(cycle->registry, &statement->key);
		bool affected =
			found->planned ? found->differs : statement->patterns != NIL;

		if (!affected && track->checked_at != 0)
			continue;
		qb_track_check(track, statement,
					   found->measured
						   ? found->after.replay_ms + found->after.compile_ms
						   : statement->recent_ms);
		add_reading(cycle, track, statement,
					track->checked_at +
						(affected && !found->measured ? 0 : 1));
		if (affected)
			track->plans_tried_at = 0;
		qb_registry_note_track(cycle->registry, track);
	}
}
