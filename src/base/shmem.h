/*
 * shmem.h
 *	  Reserving and setting up each module's shared memory.
 */
#ifndef QB_BASE_SHMEM_H
#define QB_BASE_SHMEM_H

#include "storage/lwlock.h"

typedef struct QbShmemArea
{
	const char *name;
	int lock_count;
	Size (*size)(void);

	/*
	 * Receives size() bytes, zeroed unless found, and lock_count locks.  Runs
	 * in the postmaster, and again after a crash.
	 */
	void (*attach)(void *memory, bool found, LWLockPadded *locks);
} QbShmemArea;

/* Call while being preloaded.  The area must be static. */
extern void qb_shmem_register(const QbShmemArea *area);

#endif /* QB_BASE_SHMEM_H */
