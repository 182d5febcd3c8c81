/*
 * fingerprint.c
 *	  Hashes of what estimates depend on, to find them again in the memo.
 *
 * A live table is never twice the same, so its figures are rounded to steps
 * that are small beside the error of any estimate.
 */
#include "postgres.h"

#include <math.h>

#include "pgstat.h"
#include "utils/guc_tables.h"
#include "utils/spccache.h"

#include "advise/candidate.h"
#include "advise/fingerprint.h"
#include "base/compat.h"
#include "base/table.h"
#include "workload/shape.h"

#define STEP 0.05

static void
add(uint64 *hash, uint64 value)
{
	*hash = qb_shape_mix(*hash, value);
}

static void
add_rounded(uint64 *hash, double figure)
{
	add(hash, (uint64) (log1p(Max(figure, 0)) / STEP));
}

static void
add_string(uint64 *hash, const char *string)
{
	*hash = qb_optimization_hash(*hash, string != NULL ? string : "");
}

static void
add_node(uint64 *hash, const void *node)
{
	char *text = nodeToString(node);

	add_string(hash, text);
	pfree(text);
}

uint64
qb_fingerprint_table(const QbTable *table)
{
	uint64 hash = qb_shape_mix(0, table->relid);
	double catalog_rows = 0;
	double visible_pages = 0;
	double changes = 0;

	foreach_ptr(QbLeaf, leaf, table->leaves)
	{
		PgStat_StatTabEntry *counters =
			pgstat_fetch_stat_tabentry(leaf->relid);

		add(&hash, leaf->file);
		catalog_rows += qb_table_catalog_rows(leaf->relid);
		visible_pages += leaf->pages * leaf->visible_share;
		if (counters == NULL)
			continue;
		add(&hash, counters->analyze_count);
		add(&hash, QB_AUTOANALYZE_COUNT(counters));
		changes += (double) QB_CHANGES_SINCE_ANALYZE(counters);
	}
	add_rounded(&hash, table->pages);
	add_rounded(&hash, table->rows);
	add_rounded(&hash, visible_pages);
	add(&hash, (uint64) (changes / Max(catalog_rows, 1) / STEP));
	return hash;
}

uint64
qb_fingerprint_key(const QbKey *key)
{
	uint64 hash = key->table->fingerprint;

	add_node(&hash, key->expression);
	return hash;
}

uint64
qb_fingerprint_candidate(const QbCandidate *candidate)
{
	uint64 hash = candidate->method->am;

	foreach_ptr(QbColumn, column, candidate->columns)
	{
		add(&hash, column->key->fingerprint);
		add(&hash, column->opclass);
		add(&hash, column->collation);
		add(&hash, 2 * column->descending + column->nulls_first);
	}
	foreach_ptr(QbKey, key, candidate->included)
		add(&hash, key->fingerprint);
	if (candidate->predicate != NIL)
		add_node(&hash, candidate->predicate);
	add(&hash, list_length(candidate->guards));
	add(&hash, candidate->pages_per_range);
	add(&hash, candidate->existing_id);
	return hash;
}

uint64
qb_fingerprint_settings(void)
{
	int count;
	struct config_generic **changed = get_explain_guc_options(&count);
	uint64 sum = 0;

	for (int i = 0; i < count; i++)
	{
		uint64 hash = 0;

		add_string(&hash, changed[i]->name);
		add_string(&hash, GetConfigOption(changed[i]->name, false, false));
		sum += hash;
	}
	return sum;
}

static void
add_exemplar(uint64 *hash, const QbExemplar *exemplar)
{
	add(hash, qb_exemplar_constants(exemplar));
	add(hash, exemplar->generic_plan);
	add(hash, exemplar->cursor_options);
	add(hash, exemplar->row_limit);
	foreach_ptr(QbSetting, setting, exemplar->settings)
	{
		add_string(hash, setting->name);
		add_string(hash, setting->value);
	}
}

static void
add_leaf_layout(uint64 *hash, const QbLeaf *leaf)
{
	double random_cost;
	double sequential_cost;

	get_tablespace_page_costs(leaf->tablespace, &random_cost,
							  &sequential_cost);
	add_rounded(hash, 1000 * random_cost);
	add_rounded(hash, 1000 * sequential_cost);
	add(hash, leaf->is_orderable);
	foreach_oid(index, leaf->index_oids)
		add(hash, index);
}

/* What the planner sees of the table, besides the candidates. */
static void
add_layout(uint64 *hash, const QbTable *table)
{
	int attnum = -1;

	add(hash, table->fingerprint);
	foreach_ptr(QbOptimization, record, table->records)
	{
		if (record->state == QB_STATE_ACTIVE)
			add(hash, (uint64) record->id << 32 | record->shields.count);
	}
	foreach_ptr(QbLeaf, leaf, table->leaves)
		add_leaf_layout(hash, leaf);
	while ((attnum = bms_next_member(table->columns_read, attnum)) >= 0)
		add(hash, attnum);
}

uint64
qb_fingerprint_query(const QbQuery *query, double cost)
{
	const QbStatementKey *key = &query->statement->key;
	uint64 hash = key->shape;

	add(&hash, key->role);

	/* This shows a changed view, function or policy, if it matters. */
	add_rounded(&hash, cost);
	foreach_ptr(QbReplay, replay, query->replays)
		add_exemplar(&hash, replay->exemplar);
	foreach_ptr(QbAccess, access, query->accesses)
	{
		add_layout(&hash, access->table);
		add_rounded(&hash, access->rows);
	}
	return hash;
}
