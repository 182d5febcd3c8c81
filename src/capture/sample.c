/*
 * sample.c
 *	  Choosing the calls that are worth a closer look.
 *
 * Fingerprinting each statement would cost too much.  Plans are sorted instead
 * into classes, by a few fields, and each backend samples each class: at first
 * every call, then one at a random place in each block of calls, with blocks
 * growing up to 1 / sample_rate.  So a rare statement is seen soon, beside a
 * frequent one.  A statement that the store knows to be frequent gets large
 * blocks at once, so that short sessions do not each pay to find that out.
 *
 * A chosen call stands for its block, and one taken out of turn for itself.
 * Since the choice depends only on the past, the totals are unbiased.
 */
#include "postgres.h"

#include "access/xact.h"
#include "common/pg_prng.h"
#include "utils/guc.h"

#include "base/shmem.h"
#include "capture/sample.h"
#include "workload/store.h"

#define CLASS_BITS 10
#define CLASSES (1 << CLASS_BITS)

/* A block is this fraction of the calls that the class has had. */
#define BLOCK_DIVISOR 16

/* Or this fraction of a statement's calls, whose count then errs by 2%. */
#define KNOWN_BLOCK_DIVISOR 1024

/* Reading 10,000 rows costs more than this. */
#define COSTLY_PLAN 100.0

/* Recording a call that is quicker than this would slow it noticeably. */
#define QUICK_MS 0.2

/* A class that is in use has a call recorded at least this often. */
#define REFRESH_USECS USECS_PER_SEC

/* Quick calls that are counted in the hope of meeting a slow one again. */
#define FOLLOW_UPS 3

typedef struct PlanClass
{
	int countdown;	/* calls to let pass */
	int block;		/* the size of the block that it ends in */
	int block_rest; /* calls in that block after the chosen one */
	int seen;
	float known_calls; /* of the statement that was last recorded */
	TimestampTz refresh_at;
	uint32 resets;
	bool quick; /* whatever its plan costs */
} PlanClass;

static double sample_rate = 0.005;
static PlanClass classes[CLASSES];

/* Shared and unlocked: a lost update costs one sample more or less. */
static volatile uint8 *follow_ups;

static inline uint32
class_of(const PlannedStmt *statement)
{
	const Plan *plan = statement->planTree;
	uint32 hash =
		linitial_oid(statement->relationOids) * 31 + statement->commandType;

	hash = hash * 31 + plan->plan_width;
	for (; plan->lefttree != NULL; plan = plan->lefttree)
		hash = hash * 31 + nodeTag(plan);
	hash = hash * 31 + nodeTag(plan) + list_length(plan->qual);

	/* With partitions, the index would vary with the constants. */
	if (IsA(plan, IndexScan) && list_length(statement->relationOids) == 1)
		hash = hash * 31 + ((const IndexScan *) plan)->indexid;

	return (hash * 0x9e3779b1U) >> (32 - CLASS_BITS);
}

/* The current block's call has come.  Returns the block's size. */
static pg_noinline int
end_block(PlanClass *class)
{
	int weight = Max(class->block, 1);
	int largest = (int) (1 / sample_rate + 0.5);
	int known = (int) Min(class->known_calls / KNOWN_BLOCK_DIVISOR, largest);
	int place;

	class->seen = Min(class->seen + weight, largest * BLOCK_DIVISOR);
	class->block = Max(Max(class->seen / BLOCK_DIVISOR, known), 1);
	place =
		(int) pg_prng_uint64_range(&pg_global_prng_state, 0, class->block - 1);
	class->countdown = class->block_rest + place;
	class->block_rest = class->block - 1 - place;
	return weight;
}

int
qb_sample_choose(const PlannedStmt *plan)
{
	uint32 index = class_of(plan);
	PlanClass *class = &classes[index];
	TimestampTz now = GetCurrentStatementStartTimestamp();
	bool in_turn;

	if (unlikely(class->resets != *qb_store_resets))
		*class = (PlanClass){.resets = *qb_store_resets};

	in_turn = now < class->refresh_at && follow_ups[index] == 0 &&
			  (class->quick || plan->planTree->total_cost < COSTLY_PLAN);
	if (likely(in_turn && class->countdown > 0))
	{
		class->countdown--;
		return 0;
	}

	class->refresh_at = now + REFRESH_USECS;
	return in_turn ? end_block(class) : 1;
}

void
qb_sample_learn(const PlannedStmt *plan, double elapsed_ms, double buffers,
				bool chosen, double known_calls)
{
	uint32 index = class_of(plan);
	uint8 pending = follow_ups[index];

	classes[index].known_calls = (float) known_calls;
	if (chosen)
		classes[index].quick = elapsed_ms < QUICK_MS;

	if (!qb_sample_is_slow(elapsed_ms, buffers))
	{
		if (pending > 0)
			follow_ups[index] = pending - 1;
	}
	else if (!chosen)
		follow_ups[index] = buffers > QB_FEW_BUFFERS ? FOLLOW_UPS : 1;
}

static void
restart_sampling(double rate, void *extra)
{
	if (rate != sample_rate)
		memset(classes, 0, sizeof(classes));
}

static Size
follow_ups_size(void)
{
	return CLASSES;
}

static void
attach_follow_ups(void *memory, bool found, LWLockPadded *locks)
{
	follow_ups = memory;
}

void
qb_sample_init(void)
{
	static const QbShmemArea area = {.name = "query_booster sampling",
									 .size = follow_ups_size,
									 .attach = attach_follow_ups};

	DefineCustomRealVariable(
		"query_booster.sample_rate",
		"Sets the share of a frequent, quick statement's calls that are recorded.",
		"Slow calls are always recorded. 1 records every call.", &sample_rate,
		sample_rate, 0.00001, 1, PGC_SUSET, 0, NULL, restart_sampling, NULL);
	qb_shmem_register(&area);
}
