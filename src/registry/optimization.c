/*
 * optimization.c
 *	  One change to a table's layout or a statement's plan: its identity.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "base/table.h"
#include "registry/optimization.h"

static const char *const kind_names[QB_KIND_COUNT] = {
	[QB_KIND_BTREE] = "btree",
	[QB_KIND_COVERING] = "covering",
	[QB_KIND_PARTIAL] = "partial",
	[QB_KIND_EXPRESSION] = "expression",
	[QB_KIND_HASH] = "hash",
	[QB_KIND_BRIN] = "brin",
	[QB_KIND_GIN] = "gin",
	[QB_KIND_ORDERING] = "ordering",
	[QB_KIND_STATISTICS] = "statistics",
	[QB_KIND_PLAN] = "plan"};

static const char *const state_names[QB_STATE_COUNT] = {
	[QB_STATE_RECOMMENDED] = "recommended",
	[QB_STATE_BUILDING] = "building",
	[QB_STATE_TRIAL] = "trial",
	[QB_STATE_ACTIVE] = "active",
	[QB_STATE_EXPIRED] = "expired",
	[QB_STATE_SUPERSEDED] = "superseded",
	[QB_STATE_BANNED] = "banned",
	[QB_STATE_REVERTED] = "reverted",
	[QB_STATE_KEPT] = "kept"};

/* FNV-1a.  The server's own hashes depend on byte order. */
uint64
qb_optimization_hash(uint64 seed, const char *string)
{
	uint64 hash = seed ^ UINT64CONST(0xcbf29ce484222325);

	for (; *string != '\0'; string++)
		hash = (hash ^ (unsigned char) *string) * UINT64CONST(0x100000001b3);
	return hash;
}

uint64
qb_optimization_signature(const QbOptimization *optimization)
{
	uint64 hash = 0;

	if (optimization->kind == QB_KIND_PLAN && optimization->serves.count > 0)
		hash = optimization->serves.items[0];
	hash = qb_optimization_hash(hash, kind_names[optimization->kind]);
	return qb_optimization_hash(hash, optimization->definition);
}

int
qb_optimization_id(Oid relid, uint64 signature)
{
	const char *table = qb_table_name(relid);
	uint64 hash = qb_optimization_hash(signature, table != NULL ? table : "");

	return (int) (hash % QB_MAX_ID) + 1;
}

int
qb_optimization_next_id(int id)
{
	return id % QB_MAX_ID + 1;
}

QbOptimization *
qb_optimization_create(Oid relid, QbKind kind, const char *definition,
					   uint64 plan_shape)
{
	QbOptimization *optimization = palloc0(sizeof(QbOptimization));

	optimization->relid = relid;
	optimization->kind = kind;
	optimization->state = QB_STATE_RECOMMENDED;
	optimization->state_since = GetCurrentTimestamp();
	optimization->definition = pstrdup(definition);
	if (kind == QB_KIND_PLAN)
		qb_shapes_add(&optimization->serves, plan_shape);
	optimization->signature = qb_optimization_signature(optimization);
	optimization->id = qb_optimization_id(relid, optimization->signature);

	return optimization;
}

const char *
qb_optimization_kind_name(QbKind kind)
{
	return kind_names[kind];
}

const char *
qb_optimization_state_name(QbState state)
{
	return state_names[state];
}

bool
qb_shapes_contain(const QbShapes *shapes, uint64 shape)
{
	for (int i = 0; i < shapes->count; i++)
	{
		if (shapes->items[i] == shape)
			return true;
	}
	return false;
}

/* A set's first item is allocated in the current context; it grows there. */
void
qb_shapes_add(QbShapes *shapes, uint64 shape)
{
	Size size = (shapes->count + 1) * sizeof(uint64);

	if (qb_shapes_contain(shapes, shape))
		return;

	shapes->items =
		shapes->items != NULL ? repalloc(shapes->items, size) : palloc(size);
	shapes->items[shapes->count++] = shape;
}

QbShapes
qb_shapes_copy(const QbShapes *shapes)
{
	QbShapes copy = {shapes->count, NULL};
	Size size = shapes->count * sizeof(uint64);

	if (size > 0)
		copy.items = memcpy(palloc(size), shapes->items, size);
	return copy;
}
