/*
 * health.c
 *	  The last error of each database's background cycles, for status().
 *
 * When more databases have failed than there is room for, the oldest failure
 * is forgotten.  The server log has them all.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "base/shmem.h"
#include "worker/health.h"

#define MAX_FAILURES 256

static QbLastError *failures;
static LWLock *failures_lock;

static Size
failures_size(void)
{
	return MAX_FAILURES * sizeof(QbLastError);
}

static void
attach_failures(void *memory, bool found, LWLockPadded *locks)
{
	failures = memory;
	failures_lock = &locks[0].lock;
}

void
qb_health_init(void)
{
	static const QbShmemArea area = {.name = "query_booster health",
									 .lock_count = 1,
									 .size = failures_size,
									 .attach = attach_failures};

	qb_shmem_register(&area);
}

/* The database's entry, or else the one to reuse for it. */
static QbLastError *
find_or_oldest(Oid database)
{
	QbLastError *oldest = &failures[0];

	for (int i = 0; i < MAX_FAILURES; i++)
	{
		if (failures[i].database == database)
			return &failures[i];
		if (failures[i].at < oldest->at)
			oldest = &failures[i];
	}
	return oldest;
}

void
qb_health_record_failure(Oid database, const ErrorData *error)
{
	QbLastError failure = {.database = database,
						   .at = GetCurrentTimestamp(),
						   .sqlstate = error->sqlerrcode};

	/* The untranslated format string is ASCII, and can be cut anywhere. */
	if (error->message_id != NULL)
		strlcpy(failure.message, error->message_id, sizeof(failure.message));

	LWLockAcquire(failures_lock, LW_EXCLUSIVE);
	*find_or_oldest(database) = failure;
	LWLockRelease(failures_lock);
}

void
qb_health_record_success(Oid database)
{
	QbLastError *failure;

	LWLockAcquire(failures_lock, LW_EXCLUSIVE);
	failure = find_or_oldest(database);
	if (failure->database == database)
		failure->overcome = true;
	LWLockRelease(failures_lock);
}

void
qb_health_forget(Oid database)
{
	QbLastError *failure;

	LWLockAcquire(failures_lock, LW_EXCLUSIVE);
	failure = find_or_oldest(database);
	if (failure->database == database)
		*failure = (QbLastError){0};
	LWLockRelease(failures_lock);
}

bool
qb_health_last_error(Oid database, QbLastError *copy)
{
	LWLockAcquire(failures_lock, LW_SHARED);
	*copy = *find_or_oldest(database);
	LWLockRelease(failures_lock);

	return copy->database == database;
}
