/*
 * crowd.c
 *	  The most sessions that this server has had at once.
 *
 * Sessions are counted as they come and go, since a burst may be over between
 * two looks at the process array.
 */
#include "postgres.h"

#include "libpq/pqformat.h"
#include "port/atomics.h"
#include "storage/ipc.h"

#include "base/compat.h"
#include "base/shmem.h"
#include "base/statefile.h"
#include "worker/crowd.h"

#define FILE_NAME "sessions"
#define FILE_VERSION 1

typedef struct Crowd
{
	pg_atomic_uint32 present;
	pg_atomic_uint32 most;
} Crowd;

static Crowd *crowd;
static uint32 most_on_disk = QB_CROWD_USUAL;
static ClientAuthentication_hook_type prev_client_authentication_hook;

static Size
crowd_size(void)
{
	return sizeof(Crowd);
}

static void
attach_crowd(void *memory, bool found, LWLockPadded *locks)
{
	crowd = memory;
	if (found)
		return;
	pg_atomic_init_u32(&crowd->present, 0);
	pg_atomic_init_u32(&crowd->most, QB_CROWD_USUAL);
}

static void
raise_most(uint32 count)
{
	uint32 most = pg_atomic_read_u32(&crowd->most);

	while (most < count)
		if (pg_atomic_compare_exchange_u32(&crowd->most, &most, count))
			break;
}

static void
leave(int code, Datum arg)
{
	pg_atomic_fetch_sub_u32(&crowd->present, 1);
}

static void
join(struct Port *port, int status)
{
	if (prev_client_authentication_hook != NULL)
		prev_client_authentication_hook(port, status);
	if (status != STATUS_OK)
		return;
	on_shmem_exit(leave, 0);
	raise_most(pg_atomic_add_fetch_u32(&crowd->present, 1));
}

void
qb_crowd_init(void)
{
	static const QbShmemArea area = {.name = "query_booster sessions",
									 .size = crowd_size,
									 .attach = attach_crowd};

	qb_shmem_register(&area);
	prev_client_authentication_hook = ClientAuthentication_hook;
	ClientAuthentication_hook = join;
}

int
qb_crowd_most(void)
{
	return (int) pg_atomic_read_u32(&crowd->most);
}

void
qb_crowd_load(void)
{
	StringInfo contents = qb_statefile_read(FILE_NAME, FILE_VERSION);

	if (contents == NULL || contents->len != sizeof(uint32))
		return;
	most_on_disk = pq_getmsgint(contents, sizeof(uint32));
	raise_most(most_on_disk);
}

void
qb_crowd_save(void)
{
	uint32 most = pg_atomic_read_u32(&crowd->most);
	StringInfoData contents;

	if (most <= most_on_disk)
		return;
	initStringInfo(&contents);
	pq_sendint32(&contents, most);
	if (qb_statefile_write(FILE_NAME, FILE_VERSION, &contents, LOG))
		most_on_disk = most;
}
