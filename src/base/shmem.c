/*
 * shmem.c
 *	  Reserving and setting up each module's shared memory.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/shmem.h"

#include "base/shmem.h"

#define MAX_AREAS 16

static const QbShmemArea *areas[MAX_AREAS];
static int area_count = 0;

static shmem_request_hook_type prev_shmem_request_hook = NULL;
static shmem_startup_hook_type prev_shmem_startup_hook = NULL;

static void
request_areas(void)
{
	if (prev_shmem_request_hook != NULL)
		prev_shmem_request_hook();

	for (int i = 0; i < area_count; i++)
	{
		RequestAddinShmemSpace(CACHELINEALIGN(areas[i]->size()));
		if (areas[i]->lock_count > 0)
			RequestNamedLWLockTranche(areas[i]->name, areas[i]->lock_count);
	}
}

static void
attach_areas(void)
{
	if (prev_shmem_startup_hook != NULL)
		prev_shmem_startup_hook();

	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	for (int i = 0; i < area_count; i++)
	{
		const QbShmemArea *area = areas[i];
		bool found;
		void *memory = ShmemInitStruct(area->name, area->size(), &found);

		if (!found)
			memset(memory, 0, area->size());
		area->attach(memory, found,
					 area->lock_count > 0 ? GetNamedLWLockTranche(area->name)
										  : NULL);
	}
	LWLockRelease(AddinShmemInitLock);
}

void
qb_shmem_register(const QbShmemArea *area)
{
	if (area_count == MAX_AREAS)
		elog(ERROR, "too many shared memory areas");

	if (area_count == 0)
	{
		prev_shmem_request_hook = shmem_request_hook;
		shmem_request_hook = request_areas;
		prev_shmem_startup_hook = shmem_startup_hook;
		shmem_startup_hook = attach_areas;
	}
	areas[area_count++] = area;
}
