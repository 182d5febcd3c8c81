/*
 * verdict.c
 *	  The text that marks and the ledger's entries have in common.
 *
 * docs/formats.md has the grammar.  Reading never raises.
 */
#include "postgres.h"

#include <math.h>

#include "access/xact.h"
#include "commands/comment.h"
#include "utils/inval.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "registry/verdict.h"

/* The journal has the rest.  Shields, which the planner needs, all go in. */
#define MAX_SERVED_SHAPES 16

bool
qb_verdict_take(QbReader *reader, const char *literal)
{
	size_t length = strlen(literal);

	if (strncmp(reader->next, literal, length) != 0)
		return false;
	reader->next += length;
	return true;
}

static uint64
read_digits(QbReader *reader, int base, uint64 max)
{
	char *end;
	uint64 number;

	errno = 0;
	number = strtou64(reader->next, &end, base);
	if (!isxdigit((unsigned char) *reader->next) || end == reader->next ||
		errno != 0 || number > max)
		reader->failed = true;
	reader->next = end;
	return number;
}

uint64
qb_verdict_read_number(QbReader *reader, const char *label, int base,
					   uint64 max)
{
	return qb_verdict_take(reader, label) ? read_digits(reader, base, max) : 0;
}

static double
read_time(QbReader *reader, const char *label)
{
	char *end;
	double ms;

	if (!qb_verdict_take(reader, label))
		return 0;
	ms = strtod(reader->next, &end);
	if (!isdigit((unsigned char) *reader->next) || !isfinite(ms))
		reader->failed = true;
	reader->next = end;
	return ms;
}

static QbShapes
read_shapes(QbReader *reader, const char *label)
{
	QbShapes shapes = {0, NULL};
	int capacity = 4;

	if (!qb_verdict_take(reader, label))
		return shapes;

	shapes.items = palloc(capacity * sizeof(uint64));
	do
	{
		if (shapes.count == capacity)
		{
			capacity *= 2;
			shapes.items = repalloc(shapes.items, capacity * sizeof(uint64));
		}
		shapes.items[shapes.count++] = read_digits(reader, 16, PG_UINT64_MAX);
	} while (!reader->failed && qb_verdict_take(reader, ","));
	return shapes;
}

void
qb_verdict_read(QbReader *reader, QbMark *verdict)
{
	int state = 0;
	int kind = 0;

	while (state < QB_STATE_COUNT &&
		   !qb_verdict_take(reader, qb_optimization_state_name(state)))
		state++;
	if (!qb_verdict_take(reader, " "))
		reader->failed = true;
	while (kind < QB_KIND_COUNT &&
		   !qb_verdict_take(reader, qb_optimization_kind_name(kind)))
		kind++;
	verdict->state = state;
	verdict->kind = kind;
	verdict->id = (int) qb_verdict_read_number(reader, " id=", 10, QB_MAX_ID);
	if (state == QB_STATE_COUNT || kind == QB_KIND_COUNT || verdict->id == 0)
		reader->failed = true;

	verdict->signature =
		qb_verdict_read_number(reader, " signature=", 16, PG_UINT64_MAX);
	verdict->is_overflow = qb_verdict_take(reader, " overflow");
	verdict->by_person = qb_verdict_take(reader, " by_person");
	verdict->before_ms = read_time(reader, " before_ms=");
	verdict->after_ms = read_time(reader, " after_ms=");
	verdict->keep_for_s =
		(int) qb_verdict_read_number(reader, " keep_for_s=", 10, PG_INT32_MAX);
	verdict->serves = read_shapes(reader, " serves=");
	verdict->shields = read_shapes(reader, " shields=");
}

static void
append_time(StringInfo text, const char *label, double ms)
{
	if (isfinite(ms) && ms > 0)
		appendStringInfo(text, "%s%.6g", label, ms);
}

static void
append_shapes(StringInfo text, const char *label, const uint64 *shapes,
			  int count)
{
	for (int i = 0; i < count; i++)
		appendStringInfo(text, "%s%llx", i == 0 ? label : ",",
						 (unsigned long long) shapes[i]);
}

void
qb_verdict_append(StringInfo text, const QbMark *verdict)
{
	appendStringInfo(text, "%s %s id=%d signature=%llx",
					 qb_optimization_state_name(verdict->state),
					 qb_optimization_kind_name(verdict->kind), verdict->id,
					 (unsigned long long) verdict->signature);
	if (verdict->is_overflow)
		appendStringInfoString(text, " overflow");
	if (verdict->by_person)
		appendStringInfoString(text, " by_person");
	append_time(text, " before_ms=", verdict->before_ms);
	append_time(text, " after_ms=", verdict->after_ms);
	if (verdict->keep_for_s > 0)
		appendStringInfo(text, " keep_for_s=%d", verdict->keep_for_s);
	append_shapes(text, " serves=", verdict->serves.items,
				  Min(verdict->serves.count, MAX_SERVED_SHAPES));
	append_shapes(text, " shields=", verdict->shields.items,
				  verdict->shields.count);
}

QbMark
qb_verdict_of(const QbOptimization *optimization)
{
	return (QbMark){.id = optimization->id,
					.kind = optimization->kind,
					.state = optimization->state,
					.signature = optimization->signature,
					.by_person = optimization->by_person,
					.before_ms = optimization->before_ms,
					.after_ms = optimization->after_ms,
					.keep_for_s = optimization->keep_for_s,
					.serves = optimization->serves,
					.shields = optimization->shields};
}

void
qb_verdict_store(Oid classid, Oid objectid, const char *comment)
{
	/* A long comment goes to TOAST, which needs a snapshot. */
	PushActiveSnapshot(GetTransactionSnapshot());
	CreateComments(objectid, classid, 0, comment);
	PopActiveSnapshot();
	CommandCounterIncrement();
}

void
qb_verdict_invalidate(Oid relid)
{
	HeapTuple class = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));

	if (!HeapTupleIsValid(class))
		return;
	CacheInvalidateRelcacheByTuple(class);
	ReleaseSysCache(class);
}
