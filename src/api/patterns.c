/*
 * patterns.c
 *	  The SQL function patterns().
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "advise/verdict.h"
#include "api/listing.h"
#include "api/readable.h"
#include "base/compat.h"
#include "workload/shape.h"

PG_FUNCTION_INFO_V1(qb_patterns);

typedef struct Decisions
{
	const QbRegistry *registry;
	QbMultimap *notes; /* by shape and table, mixed */
} Decisions;

static char *
verdict_on(const QbStatement *statement, const QbPattern *pattern,
		   const Decisions *decisions)
{
	uint64 shape = statement->key.shape;
	StringInfoData verdict;
	char *by_rule;

	qb_verdict_is_actionable(statement, pattern, &by_rule);
	initStringInfo(&verdict);
	foreach_ptr(QbOptimization, optimization,
				qb_registry_on_table(decisions->registry, pattern->relid))
	{
		if (qb_shapes_contain(&optimization->serves, shape) &&
			optimization->state != QB_STATE_SUPERSEDED)
			appendStringInfo(&verdict, "%s: %s %d; ",
							 qb_optimization_state_name(optimization->state),
							 qb_optimization_kind_name(optimization->kind),
							 optimization->id);
	}
	foreach_ptr(
		QbNote, note,
		qb_multimap_get(decisions->notes, qb_shape_mix(shape, pattern->relid)))
	{
		if (note->shape == shape)
			appendStringInfo(&verdict, "%s; ", note->text);
	}

	/* Once there is a decision, that it was "optimizable" is old news. */
	if (verdict.len > 0)
		by_rule = strchr(by_rule, ':') + 2;
	appendStringInfoString(&verdict, by_rule);
	return verdict.data;
}

static void
add_filter_columns(QbListing *listing, const QbPattern *pattern)
{
	Datum names[QB_MAX_FILTERS];
	Bitmapset *seen = NULL;
	int count = 0;

	for (int i = 0; i < pattern->filter_count; i++)
	{
		AttrNumber attnum = pattern->filters[i].attnum;
		char *name = get_attname(pattern->relid, attnum, true);

		if (name != NULL && attnum > 0 && !bms_is_member(attnum, seen))
		{
			names[count++] = CStringGetTextDatum(name);
			seen = bms_add_member(seen, attnum);
		}
	}
	qb_listing_add(listing,
				   PointerGetDatum(construct_array(names, count, TEXTOID, -1,
												   false, TYPALIGN_INT)));
}

static void
add_count(QbListing *listing, double count, bool is_known)
{
	qb_listing_add_or_null(listing, Int64GetDatum((int64) rint(count)),
						   is_known);
}

static void
add_pattern(QbListing *listing, const QbStatement *statement,
			const QbPattern *pattern, const Decisions *decisions)
{
	bool is_counted = pattern->calls > 0;

	qb_listing_add(listing, ObjectIdGetDatum(pattern->relid));
	add_filter_columns(listing, pattern);
	add_count(listing, statement->calls, true);
	qb_listing_add(listing, Float8GetDatum(statement->total_ms));
	add_count(listing, is_counted ? pattern->rows_scanned / pattern->calls : 0,
			  is_counted);
	add_count(listing, is_counted ? pattern->rows_kept / pattern->calls : 0,
			  is_counted);
	qb_listing_add_or_null(
		listing, Float8GetDatum(qb_verdict_scan_ratio(pattern)), is_counted);
	qb_listing_add_text(listing, statement->query);
	qb_listing_add_or_null(listing, Int64GetDatum(statement->queryid),
						   statement->queryid != 0);
	qb_listing_add_text(listing, verdict_on(statement, pattern, decisions));
	qb_listing_add(listing, ObjectIdGetDatum(statement->key.role));
	qb_listing_add(listing, Float8GetDatum(statement->recent_ms));
	add_count(listing, statement->cancelled_calls, true);
	qb_listing_add(listing, TimestampTzGetDatum(statement->last_seen));
	qb_listing_end_row(listing);
}

Datum
qb_patterns(PG_FUNCTION_ARGS)
{
	QbReadable *readable = qb_readable_load(false);
	Decisions decisions = {readable->registry, qb_multimap_create()};
	QbListing listing;

	foreach_ptr(QbNote, note, readable->registry->notes)
		qb_multimap_add(decisions.notes,
						qb_shape_mix(note->shape, note->relid), note);

	qb_listing_begin(&listing, fcinfo);
	foreach_ptr(QbStatement, statement, readable->statements)
	{
		foreach_ptr(QbPattern, pattern, statement->patterns)
		{
			if (get_rel_relkind(pattern->relid) != '\0')
				add_pattern(&listing, statement, pattern, &decisions);
		}
	}
	return (Datum) 0;
}
