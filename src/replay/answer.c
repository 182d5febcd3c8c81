/*
 * answer.c
 *	  Whether two replays came to the same outcome.
 *
 * Rows are hashed as they arrive and not kept.  The sum of their hashes stands
 * for the set of rows, and a chain over their sort keys for the order, so that
 * tied rows may come either way round.
 */
#include "postgres.h"

#include <math.h>

#include "access/detoast.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/float.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/typcache.h"

#include "base/compat.h"
#include "replay/answer.h"
#include "replay/determined.h"

/* To fetch a longer value would take more time than the plan that found it. */
#define LONG_VALUE_BYTES 1024

/* How far the order of addition may move a total, relative to its size. */
#define FLOAT4_TOLERANCE 1e-5
#define FLOAT8_TOLERANCE 1e-10

/* They are sorted, which cannot be cancelled. */
#define MAX_TOTALS 200000

typedef enum Method
{
	BY_BITS,	 /* a type that is passed by value */
	BY_BYTES,	 /* a string; a long one by its length alone */
	BY_TEXT,	 /* through the output function */
	BY_EQUALITY, /* through the hash function */
	BY_NEARNESS	 /* a floating-point total, which is kept aside */
} Method;

typedef struct Column
{
	int position;
	Method method;
	int length;
	Oid collation;
	FmgrInfo function;
} Column;

/* One value that is compared BY_NEARNESS. */
typedef struct Total
{
	uint64 place; /* tells its column, and its row's other values or number */
	double value;
	double tolerance;
} Total;

typedef struct Reader
{
	DestReceiver receiver;
	QbReplay replay; /* returns its junk columns too */
	List *columns;	 /* Column: what makes up a row */
	List *keys;		 /* Column: what orders the rows */
	MemoryContext context;
	MemoryContext row_context;
	List *totals; /* Total */
	QbAnswer answer;
} Reader;

static uint64
mix(uint64 hash, uint64 value)
{
	return hash_bytes_extended((const unsigned char *) &value, sizeof(value),
							   hash);
}

static uint64
hash_string(Datum value)
{
	Size size = toast_raw_datum_size(value);
	const struct varlena *string;

	if (size > LONG_VALUE_BYTES)
		return size;
	string = PG_DETOAST_DATUM_PACKED(value);
	return hash_bytes_extended((const unsigned char *) VARDATA_ANY(string),
							   (int) VARSIZE_ANY_EXHDR(string), 0);
}

static uint64
hash_value(Column *column, Datum value)
{
	const char *text;

	switch (column->method)
	{
		case BY_BITS:
			return (uint64) value
				   << (BITS_PER_BYTE * (sizeof(uint64) - column->length));
		case BY_BYTES:
			return hash_string(value);
		case BY_TEXT:
			text = OutputFunctionCall(&column->function, value);
			return hash_bytes_extended((const unsigned char *) text,
									   (int) strlen(text), 0);
		case BY_EQUALITY:
			return DatumGetUInt32(FunctionCall1Coll(&column->function,
													column->collation, value));
		case BY_NEARNESS:
			break;
	}
	return 0;
}

static uint64
hash_columns(List *columns, const TupleTableSlot *row)
{
	uint64 hash = 1;

	foreach_ptr(Column, column, columns)
	{
		int i = column->position;

		hash = row->tts_isnull[i]
				   ? mix(~hash, 1)
				   : mix(hash, hash_value(column, row->tts_values[i]));
	}
	return hash;
}

static void
keep_totals(Reader *reader, List *columns, const TupleTableSlot *row,
			uint64 place)
{
	foreach_ptr(Column, column, columns)
	{
		Datum value = row->tts_values[column->position];
		bool is_short = column->length == sizeof(float4);
		Total *total;

		place = mix(place, 0);
		if (column->method != BY_NEARNESS || row->tts_isnull[column->position])
			continue;
		if (list_length(reader->totals) >= MAX_TOTALS)
			ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
					errmsg("too many rows to compare"));
		total = palloc(sizeof(Total));
		total->place = place;
		total->value =
			is_short ? DatumGetFloat4(value) : DatumGetFloat8(value);
		total->tolerance = is_short ? FLOAT4_TOLERANCE : FLOAT8_TOLERANCE;
		reader->totals = lappend(reader->totals, total);
	}
}

static bool
read_row(TupleTableSlot *row, DestReceiver *receiver)
{
	Reader *reader = (Reader *) receiver;
	QbAnswer *answer = &reader->answer;
	MemoryContext previous = MemoryContextSwitchTo(reader->row_context);
	uint64 contents;

	slot_getallattrs(row);
	contents = hash_columns(reader->columns, row);
	answer->count++;
	answer->contents += contents;
	if (reader->keys != NIL)
		answer->order = mix(answer->order, hash_columns(reader->keys, row));

	MemoryContextSwitchTo(reader->context);
	keep_totals(reader, reader->columns, row, contents);
	keep_totals(reader, reader->keys, row, answer->count);
	MemoryContextSwitchTo(previous);
	MemoryContextReset(reader->row_context);
	return true;
}

static void
start_reading(DestReceiver *receiver, int operation, TupleDesc row)
{
}

static void
stop_reading(DestReceiver *receiver)
{
}

/* In the current memory context, which the caller deletes afterwards. */
static Reader *
make_reader(const QbReplay *replay)
{
	Reader *reader = palloc0(sizeof(Reader));

	reader->receiver = (DestReceiver){read_row, start_reading, stop_reading,
									  stop_reading, DestNone};
	reader->context = CurrentMemoryContext;
	reader->row_context = AllocSetContextCreate(
		CurrentMemoryContext, "query_booster row", ALLOCSET_DEFAULT_SIZES);
	reader->replay = *replay;
	reader->replay.query = copyObject(replay->query);
	foreach_node(TargetEntry, target, reader->replay.query->targetList)
		target->resjunk = false;
	return reader;
}

static Column *
make_column(const TargetEntry *target, Method method)
{
	Column *column = palloc0(sizeof(Column));
	Oid type = exprType((Node *) target->expr);
	Oid output;
	bool is_varlena;

	column->position = target->resno - 1;
	column->method = method;
	column->length = get_typlen(type);
	column->collation = exprCollation((Node *) target->expr);
	if (method == BY_TEXT)
	{
		getTypeOutputInfo(type, &output, &is_varlena);
		fmgr_info(output, &column->function);
	}
	return column;
}

/* Add the target to columns, as far as it is certain. */
static List *
add_determined(List *columns, const TargetEntry *target, QbCertainty certainty)
{
	Oid type = getBaseType(exprType((Node *) target->expr));
	Oid hash = lookup_type_cache(type, TYPECACHE_HASH_PROC)->hash_proc;
	Column *column;

	if (certainty == QB_CERTAIN_EXACTLY)
	{
		bool is_string = type == TEXTOID || type == VARCHAROID ||
						 type == BPCHAROID || type == BYTEAOID ||
						 type == JSONOID || type == JSONBOID;

		column = make_column(target, get_typbyval(type) ? BY_BITS
									 : is_string		? BY_BYTES
														: BY_TEXT);
	}
	else if (certainty == QB_CERTAIN_UP_TO_EQUALITY && OidIsValid(hash))
	{
		column = make_column(target, BY_EQUALITY);
		fmgr_info(hash, &column->function);
	}
	else
		return columns;
	return lappend(columns, column);
}

static MemoryContext
enter_scratch(void)
{
	return MemoryContextSwitchTo(AllocSetContextCreate(
		CurrentMemoryContext, "query_booster answer", ALLOCSET_DEFAULT_SIZES));
}

bool
qb_answer_run(const QbReplay *replay, const QbLayout *layout,
			  double timeout_ms, QbMeasurement *result, QbAnswer *answer)
{
	MemoryContext caller;
	QbDetermined determined;
	Reader *reader;
	bool succeeded;

	*answer = (QbAnswer){0};
	*result = (QbMeasurement){0};
	if (replay->cannot_run != NULL)
		return false;

	caller = enter_scratch();
	reader = make_reader(replay);
	determined =
		qb_determined_find(replay->query, replay->exemplar->row_limit > 0);
	foreach_node(TargetEntry, target, replay->query->targetList)
	{
		int i = target->resno - 1;

		if (!determined.row_count)
			break;
		reader->columns =
			add_determined(reader->columns, target, determined.columns[i]);
		reader->keys =
			add_determined(reader->keys, target, determined.in_order[i]);
	}

	succeeded = qb_replay_run_into(&reader->replay, layout, timeout_ms,
								   &reader->receiver, result);
	answer->sqlstate = result->sqlstate;
	if (succeeded && !result->cut_off)
	{
		if (determined.row_count)
			*answer = reader->answer;
		answer->has_rows = true;
	}
	MemoryContextDelete(MemoryContextSwitchTo(caller));
	return succeeded;
}

bool
qb_answer_has_other_rows(const QbAnswer *before, const QbAnswer *after)
{
	return before->has_rows && after->has_rows &&
		   (before->count != after->count ||
			before->contents != after->contents ||
			before->order != after->order);
}

char *
qb_answer_fault(const QbAnswer *before, const QbAnswer *after)
{
	if (after->sqlstate != 0 && before->sqlstate == 0)
		return psprintf("failed with SQLSTATE %s",
						unpack_sql_state(after->sqlstate));
	if (!qb_answer_has_other_rows(before, after))
		return NULL;

	/* How many would tell a reader about rows that are not theirs to see. */
	if (before->count != after->count)
		return after->count < before->count ? "returned fewer rows"
											: "returned more rows";
	return before->contents != after->contents
			   ? "returned other rows"
			   : "returned its rows in another order";
}

/* As text, values of different types can be compared. */
static Column *
make_strict_column(const TargetEntry *target, const QbDetermined *determined)
{
	Oid type = getBaseType(exprType((Node *) target->expr));
	bool is_total = (type == FLOAT4OID || type == FLOAT8OID) &&
					determined->columns[target->resno - 1] == QB_CERTAIN_NOT;

	return make_column(target, is_total ? BY_NEARNESS : BY_TEXT);
}

/* What model determines of its values, whichever rows it returns. */
static QbDetermined
determine_values(const Query *model)
{
	Query *unlimited = copyObject((Query *) model);

	unlimited->limitCount = unlimited->limitOffset = NULL;
	return qb_determined_find(unlimited, false);
}

static int
compare_totals(const ListCell *left, const ListCell *right)
{
	const Total *a = lfirst(left);
	const Total *b = lfirst(right);

	if (a->place != b->place)
		return a->place < b->place ? -1 : 1;
	return float8_cmp_internal(a->value, b->value);
}

static bool
have_same_totals(List *first, List *second)
{
	if (list_length(first) != list_length(second))
		return false;
	list_sort(first, compare_totals);
	list_sort(second, compare_totals);
	for (int i = 0; i < list_length(first); i++)
	{
		const Total *a = list_nth(first, i);
		const Total *b = list_nth(second, i);
		bool is_near = isfinite(a->value) && fabs(a->value - b->value) <=
												 fabs(a->value) * a->tolerance;

		if (a->place != b->place ||
			(!is_near && !float8_eq(a->value, b->value)))
			return false;
	}
	return true;
}

/* The visible columns, or else the sort keys. */
static List *
list_targets(const Query *query, bool keys)
{
	List *targets = NIL;

	if (keys)
		foreach_node(SortGroupClause, key, query->sortClause)
			targets = lappend(targets,
							  get_sortgroupclause_tle(key, query->targetList));
	else
		foreach_node(TargetEntry, target, query->targetList)
			if (!target->resjunk)
				targets = lappend(targets, target);
	return targets;
}

/*
 * Pair up the columns or keys of two queries, each to be read as the first's
 * is.  Returns false if they do not match.
 */
static bool
pair_columns(const Query *original, const Query *other, bool keys,
			 List **original_columns, List **other_columns)
{
	QbDetermined determined = determine_values(original);
	List *models = list_targets(original, keys);
	List *targets = list_targets(other, keys);

	if (keys ? list_length(targets) < list_length(models)
			 : list_length(targets) != list_length(models))
		return false;
	for (int i = 0; i < list_length(models); i++)
	{
		const TargetEntry *model = list_nth(models, i);
		const TargetEntry *target = list_nth(targets, i);
		Column *column = make_strict_column(model, &determined);

		if (column->method == BY_NEARNESS &&
			exprType((Node *) model->expr) != exprType((Node *) target->expr))
			return false;
		*original_columns = lappend(*original_columns, column);
		*other_columns =
			lappend(*other_columns, make_column(target, column->method));
	}
	return true;
}

static bool
read_all(Reader *reader, double timeout_ms)
{
	QbLayout published = {0};
	QbMeasurement result;

	reader->answer.has_rows =
		qb_replay_run_into(&reader->replay, &published, timeout_ms,
						   &reader->receiver, &result) &&
		!result.cut_off;
	return reader->answer.has_rows;
}

bool
qb_answer_is_same(const QbReplay *original, const QbReplay *other,
				  double timeout_ms)
{
	MemoryContext caller;
	Reader *first;
	Reader *second;
	bool is_same;

	if (original->cannot_run != NULL || other->cannot_run != NULL)
		return false;

	caller = enter_scratch();
	first = make_reader(original);
	second = make_reader(other);
	is_same = pair_columns(original->query, other->query, false,
						   &first->columns, &second->columns) &&
			  pair_columns(original->query, other->query, true, &first->keys,
						   &second->keys) &&
			  read_all(first, timeout_ms) && read_all(second, timeout_ms) &&
			  !qb_answer_has_other_rows(&first->answer, &second->answer) &&
			  have_same_totals(first->totals, second->totals);
	MemoryContextDelete(MemoryContextSwitchTo(caller));
	return is_same;
}
