/*
 * method_gin.c
 *	  Suggesting and sizing GIN indexes: jsonb, arrays, text search, trigrams.
 */
#include "postgres.h"

#include <math.h>

#include "access/detoast.h"
#include "access/gin.h"
#include "access/htup_details.h"
#include "access/itup.h"
#include "catalog/pg_am.h"
#include "catalog/pg_opclass.h"
#include "miscadmin.h"
#include "parser/parse_coerce.h"
#include "utils/catcache.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "advise/candidate.h"
#include "advise/fit.h"
#include "advise/sample.h"
#include "base/compat.h"

#define MAX_SIGHTINGS 300000

/*
 * Every search reads the whole pending list, so it is kept short, or done
 * without where a row makes so few entries that batching saves little.
 */
#define FEW_ENTRIES_PER_ROW 8
#define PENDING_LIST_KB 256

/* A build inserts keys in order and splits pages in the middle. */
#define ENTRY_PAGE_FILL 0.52
#define POSTING_PAGE_FILL 0.95

/* A longer list of rows leaves its entry for a tree of its own. */
#define MAX_INLINE_BYTES (BLCKSZ / 3.0)

/* Row addresses are stored as gaps, with this many slots to a heap page. */
#define SLOTS_PER_PAGE 2048.0

typedef struct Entries
{
	QbSighting *sightings;
	int count;
	int rows;		  /* of the sample, from which they come */
	double key_bytes; /* in all */
} Entries;

static List *
suggest_for(const QbCondition *condition)
{
	QbKey *key = condition->column->key;
	CatCList *all =
		SearchSysCacheList1(CLAAMNAMENSP, ObjectIdGetDatum(GIN_AM_OID));
	List *candidates = NIL;

	for (int i = 0; i < all->n_members; i++)
	{
		Form_pg_opclass form =
			(Form_pg_opclass) GETSTRUCT(&all->members[i]->tuple);

		if (op_in_opfamily(condition->operator_oid, form->opcfamily) &&
			IsBinaryCoercible(key->type, form->opcintype) &&
			qb_fit_opclass(form->oid, key->expression))
		{
			QbColumn *column = qb_model_column(key);

			column->opclass = form->oid;
			column->collation = condition->column->collation;
			candidates =
				lappend(candidates, qb_candidate_create(&qb_method_gin,
														list_make1(column)));
		}
	}
	ReleaseSysCacheList(all);
	return candidates;
}

static List *
suggest_gins(const QbAccess *access)
{
	List *candidates = NIL;

	foreach_ptr(QbCondition, condition, access->conditions)
	{
		if (condition->use == QB_USE_OPERATOR)
			candidates = list_concat(candidates, suggest_for(condition));
	}
	return candidates;
}

static Oid
entry_type(const QbColumn *column)
{
	HeapTuple tuple =
		SearchSysCache1(CLAOID, ObjectIdGetDatum(column->opclass));
	Oid type = ((Form_pg_opclass) GETSTRUCT(tuple))->opckeytype;

	ReleaseSysCache(tuple);
	return IsPolymorphicType(type) ? get_base_element_type(column->key->type)
								   : type;
}

/* Have the operator class break the sample's values into entries. */
static void
extract_entries(const QbColumn *column, Entries *entries)
{
	const QbSample *sample = qb_sample_of(column->key->table);
	const QbValues *values = qb_sample_values(column->key);
	Oid type = get_opclass_input_type(column->opclass);
	MemoryContext row_context = AllocSetContextCreate(
		CurrentMemoryContext, "query_booster GIN", ALLOCSET_DEFAULT_SIZES);
	FmgrInfo extract;
	int16 typlen;
	bool typbyval;

	get_typlenbyval(entry_type(column), &typlen, &typbyval);
	fmgr_info(get_opfamily_proc(get_opclass_family(column->opclass), type,
								type, GIN_EXTRACTVALUE_PROC),
			  &extract);

	for (int row = 0; row < sample->count && entries->count < MAX_SIGHTINGS;
		 row++, entries->rows++)
	{
		MemoryContext outer = MemoryContextSwitchTo(row_context);
		int32 count = 0;
		bool *nulls = NULL;
		const Datum *keys = NULL;

		CHECK_FOR_INTERRUPTS();
		if (!values->nulls[row])
			keys = (Datum *) DatumGetPointer(FunctionCall3Coll(
				&extract, column->collation, values->datums[row],
				PointerGetDatum(&count), PointerGetDatum(&nulls)));

		for (int i = 0; i < count && entries->count < MAX_SIGHTINGS; i++)
		{
			if (nulls != NULL && nulls[i])
				continue;
			entries->key_bytes +=
				(double) datumGetSize(keys[i], typbyval, typlen);
			entries->sightings[entries->count++] =
				(QbSighting){datum_image_hash(keys[i], typbyval, typlen),
							 sample->blocks[row]};
		}
		MemoryContextSwitchTo(outer);
		MemoryContextReset(row_context);
	}
	MemoryContextDelete(row_context);
}

static int
compare_sightings(const void *a, const void *b)
{
	uint64 left = ((const QbSighting *) a)->hash;
	uint64 right = ((const QbSighting *) b)->hash;

	return (left > right) - (left < right);
}

/* The compressed addresses of this many rows, spread over the table. */
static double
list_bytes(const QbTable *table, double rows)
{
	double pages_hit = table->pages * (1 - exp(-rows / table->pages));
	double same_page = 1 - pages_hit / rows;
	double gap = SLOTS_PER_PAGE * table->pages / pages_hit;

	return rows * (same_page + (1 - same_page) * Max(log2(gap) / 7 + 0.4, 2));
}

static void
size_gin(QbCandidate *candidate)
{
	QbTable *table = candidate->table;
	QbSample used = *qb_sample_of(table);
	Entries entries = {palloc(MAX_SIGHTINGS * sizeof(QbSighting))};
	double scale;
	double keys;
	double tree_pages = 0;
	double inline_rows = 0;
	double inline_bytes;

	extract_entries(QB_LEADING(candidate), &entries);
	used.count = Max(entries.rows, 1);
	scale = used.table_rows / used.count;
	keys = qb_sample_distinct(&used, entries.sightings, entries.count);
	inline_bytes =
		keys * (MAXALIGN(sizeof(IndexTupleData) +
						 entries.key_bytes / Max(entries.count, 1)) +
				sizeof(ItemIdData) + sizeof(ItemPointerData) + 4);

	qsort(entries.sightings, entries.count, sizeof(QbSighting),
		  compare_sightings);
	for (int start = 0, end = 0; start < entries.count; start = end)
	{
		double bytes;

		while (end < entries.count &&
			   entries.sightings[end].hash == entries.sightings[start].hash)
			end++;
		bytes = list_bytes(table, (end - start) * scale);
		if (end - start > 2 && bytes > MAX_INLINE_BYTES)
		{
			double pages = ceil(bytes / (BLCKSZ * POSTING_PAGE_FILL));

			tree_pages += pages + (pages > 1);
			keys--;
		}
		else
			inline_rows += (end - start) * scale;
	}
	if (inline_rows > keys && keys >= 1)
		inline_bytes += keys * list_bytes(table, inline_rows / keys) *
						(1 - keys / inline_rows);
	pfree(entries.sightings);

	candidate->bytes = BLCKSZ * (tree_pages + 2 * list_length(table->leaves)) +
					   inline_bytes / ENTRY_PAGE_FILL;
	candidate->entries_per_row = (double) entries.count / used.count;
}

static const char *
gin_options(const QbCandidate *candidate)
{
	return candidate->entries_per_row <= FEW_ENTRIES_PER_ROW
			   ? "fastupdate = off"
			   : "gin_pending_list_limit = " CppAsString2(PENDING_LIST_KB);
}

const QbMethod qb_method_gin = {.am = GIN_AM_OID,
								.kind = QB_KIND_GIN,
								.write_ms_per_entry = 0.005,
								.build_ms_per_entry = 0.0003,
								.suggest = suggest_gins,
								.size = size_gin,
								.options = gin_options};
