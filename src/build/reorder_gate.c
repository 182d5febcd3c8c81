/*
 * reorder_gate.c
 *	  Making a gap between a table's readers, outside the lock manager.
 *
 * While the gate is closed, a backend that commits a transaction in which it
 * read the table pauses until it opens before it answers its client.  It has
 * given up that transaction's locks by then and waits for none, so the pause
 * can cause no deadlock and trip no NOWAIT or lock_timeout.
 *
 * There is one gate for the server.  A worker that finds it taken does
 * without.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "port/atomics.h"
#include "utils/resowner.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "base/shmem.h"
#include "build/reorder_internal.h"

#define GATE_OPEN 0

/* Bounds a pause even if the clock is set back. */
#define MAX_PAUSE_MS 200

typedef struct Gate
{
	pg_atomic_uint64 target; /* the database's OID above the table's */
	pg_atomic_uint64
		until; /* it counts as open then, whatever the worker does */
} Gate;

static Gate *gate = NULL;

static bool closed_by_us = false;
static bool must_pause = false;
static bool may_pause = false; /* pause_at_gate() is registered */

static bool
is_closed(void)
{
	return pg_atomic_read_u64(&gate->target) != GATE_OPEN &&
		   GetCurrentTimestamp() <
			   (TimestampTz) pg_atomic_read_u64(&gate->until);
}

static bool
is_closed_on_us(void)
{
	uint64 target = pg_atomic_read_u64(&gate->target);
	LOCKTAG tag;

	SET_LOCKTAG_RELATION(tag, target >> 32, (Oid) target);
	return target != GATE_OPEN && LockHeldByMe(&tag, AccessShareLock, false);
}

/* Runs after the commit, and so cannot be allowed to raise. */
static void
pause_at_gate(ResourceReleasePhase phase, bool is_commit, bool is_top_level,
			  void *arg)
{
	if (!must_pause || phase != RESOURCE_RELEASE_AFTER_LOCKS || !is_top_level)
		return;

	must_pause = false;
	for (int ms = 0; ms < MAX_PAUSE_MS && is_closed(); ms++)
		pg_usleep(1000);
}

/*
 * A release callback is called six times for the simplest statement, so it is
 * registered only while the gate is closed.  It cannot itself tell a commit
 * from a PREPARE TRANSACTION or from the end of a parallel worker, after which
 * the table is still held; these events can.
 */
static void
look_at_gate(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_COMMIT)
		must_pause = may_pause && is_closed_on_us();
	if (event != XACT_EVENT_PRE_COMMIT || may_pause == is_closed())
		return;

	if (may_pause)
		UnregisterResourceReleaseCallback(pause_at_gate, NULL);
	else
		RegisterResourceReleaseCallback(pause_at_gate, NULL);
	may_pause = !may_pause;
}

void
qb_reorder_close_gate(Oid relid, TimestampTz until)
{
	uint64 expected = GATE_OPEN;

	closed_by_us = pg_atomic_compare_exchange_u64(
		&gate->target, &expected, (uint64) MyDatabaseId << 32 | relid);
	if (closed_by_us)
		pg_atomic_write_u64(&gate->until, until);
}

void
qb_reorder_open_gate(void)
{
	if (closed_by_us)
		pg_atomic_write_u64(&gate->target, GATE_OPEN);
	closed_by_us = false;
}

static Size
gate_size(void)
{
	return sizeof(*gate);
}

static void
attach_gate(void *memory, bool found, LWLockPadded *locks)
{
	gate = memory;
	if (found)
		return;
	pg_atomic_init_u64(&gate->target, GATE_OPEN);
	pg_atomic_init_u64(&gate->until, 0);
}

void
qb_reorder_init_gate(void)
{
	static const QbShmemArea area = {"query_booster reorder gate", 0,
									 gate_size, attach_gate};

	qb_shmem_register(&area);
	RegisterXactCallback(look_at_gate, NULL);
}
