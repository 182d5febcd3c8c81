/*
 * optimizations.c
 *	  The SQL functions recommendations(), optimizations() and history().
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "api/listing.h"
#include "api/optimizations.h"
#include "api/readable.h"
#include "base/compat.h"
#include "registry/mark.h"

PG_FUNCTION_INFO_V1(qb_recommendations);
PG_FUNCTION_INFO_V1(qb_optimizations);
PG_FUNCTION_INFO_V1(qb_history);

static void
add_identity(QbListing *listing, int id, Oid relid, QbKind kind)
{
	qb_listing_add(listing, Int32GetDatum(id));
	qb_listing_add_or_null(listing, ObjectIdGetDatum(relid),
						   get_rel_relkind(relid) != '\0');
	qb_listing_add_text(listing, qb_optimization_kind_name(kind));
}

/* A figure of 0 was never taken. */
static void
add_figure(QbListing *listing, double figure)
{
	qb_listing_add_or_null(listing, Float8GetDatum(figure), figure != 0);
}

static void
add_time(QbListing *listing, TimestampTz time)
{
	qb_listing_add_or_null(listing, TimestampTzGetDatum(time), time != 0);
}

static Datum
queries_of(const QbReadable *readable, const QbShapes *shapes)
{
	Datum *queries = palloc(shapes->count * sizeof(Datum));
	int count = 0;

	for (int i = 0; i < shapes->count; i++)
	{
		const char *query = qb_readable_query(readable, shapes->items[i]);

		if (query != NULL)
			queries[count++] = CStringGetTextDatum(query);
	}
	return PointerGetDatum(
		construct_array(queries, count, TEXTOID, -1, false, TYPALIGN_INT));
}

static void
add_indexes(QbListing *listing, const QbOptimization *optimization)
{
	Datum *indexes = palloc(list_length(optimization->marks) * sizeof(Datum));
	int count = 0;

	foreach_ptr(QbMark, mark, optimization->marks)
	{
		if (QB_KIND_IS_INDEX(mark->kind))
			indexes[count++] = ObjectIdGetDatum(mark->object.objectId);
	}
	qb_listing_add(listing, PointerGetDatum(construct_array(
								indexes, count, REGCLASSOID, sizeof(Oid), true,
								TYPALIGN_INT)));
}

static int
compare_most_valuable_first(const ListCell *a, const ListCell *b)
{
	const QbOptimization *first = lfirst(a);
	const QbOptimization *second = lfirst(b);
	double lead = (first->wasted_ms - first->write_ms) -
				  (second->wasted_ms - second->write_ms);

	return lead != 0 ? (lead < 0) - (lead > 0) : first->id - second->id;
}

void
qb_optimizations_add_recommendation(QbListing *listing,
									const QbOptimization *item, Datum serves)
{
	add_identity(listing, item->id, item->relid, item->kind);
	qb_listing_add_text(listing, qb_optimization_ddl(item));
	add_figure(listing, item->estimated_speedup);
	qb_listing_add(listing, Int64GetDatum(item->estimated_bytes));
	qb_listing_add_text(listing, item->reason);
	qb_listing_add(listing, serves);
	qb_listing_end_row(listing);
}

Datum
qb_recommendations(PG_FUNCTION_ARGS)
{
	QbReadable *readable = qb_readable_load(false);
	QbListing listing;

	qb_listing_begin(&listing, fcinfo);
	list_sort(readable->registry->optimizations, compare_most_valuable_first);
	foreach_ptr(QbOptimization, item, readable->registry->optimizations)
	{
		if (item->state == QB_STATE_RECOMMENDED)
			qb_optimizations_add_recommendation(
				&listing, item, queries_of(readable, &item->serves));
	}
	return (Datum) 0;
}

Datum
qb_optimizations(PG_FUNCTION_ARGS)
{
	QbReadable *readable = qb_readable_load(false);
	QbListing listing;

	qb_listing_begin(&listing, fcinfo);
	foreach_ptr(QbOptimization, item, readable->registry->optimizations)
	{
		bool shows_plans = qb_readable_shows_plans(readable, item);

		add_identity(&listing, item->id, item->relid, item->kind);
		qb_listing_add_text(&listing, qb_optimization_state_name(item->state));
		qb_listing_add_text(&listing, qb_optimization_ddl(item));
		qb_listing_add(&listing,
					   Int64GetDatum(qb_mark_list_bytes(item->marks)));
		add_figure(&listing, item->before_ms);
		add_figure(&listing, item->after_ms);
		qb_listing_add(&listing, Float8GetDatum(item->saved_ms));
		qb_listing_add_text(&listing, item->reason);
		add_time(&listing, item->state_since);
		add_time(&listing, item->last_used);
		add_indexes(&listing, item);
		qb_listing_add(&listing, queries_of(readable, &item->serves));
		qb_listing_add(&listing, queries_of(readable, &item->shields));
		qb_listing_add_text(&listing, shows_plans ? item->plan_before : NULL);
		qb_listing_add_text(&listing, shows_plans ? item->plan_after : NULL);
		qb_listing_end_row(&listing);
	}
	return (Datum) 0;
}

Datum
qb_history(PG_FUNCTION_ARGS)
{
	QbReadable *readable = qb_readable_load(false);
	QbListing listing;

	qb_listing_begin(&listing, fcinfo);
	foreach_ptr(QbEvent, event, readable->registry->events)
	{
		add_time(&listing, event->at);
		add_identity(&listing, event->id, event->relid, event->kind);
		qb_listing_add_text(&listing,
							qb_optimization_state_name(event->state));
		qb_listing_add_text(
			&listing, event->definition[0] != '\0' ? event->definition : NULL);
		qb_listing_add_text(&listing, event->reason);
		qb_listing_end_row(&listing);
	}
	return (Datum) 0;
}
