/*
 * interrupt.c
 *	  The worker's side of being cancelled.
 *
 * The cause is put in the slot first, and SIGUSR2 only asks the worker to look
 * there.  A signal that arrives after its cause was taken therefore does
 * nothing, where SIGINT would cancel an innocent step.
 */
#include "postgres.h"

#include <signal.h>

#include "miscadmin.h"
#include "storage/latch.h"
#include "utils/timeout.h"
#include "utils/timestamp.h"

#include "worker/interrupt.h"

/* Like any cancellation, that of a deadline can be swallowed. */
#define REPEAT_DEADLINE_MS 100

static QbSlot *volatile my_slot;
static volatile sig_atomic_t deadline_passed;
static TimeoutId deadline_timer = MAX_TIMEOUTS;

/* Safe in a signal handler. */
static void
cancel_if_interrupted(void)
{
	const volatile QbSlot *slot = my_slot;

	if (slot == NULL ||
		(slot->interruption == QB_INTERRUPTION_NONE && !deadline_passed))
		return;

	QueryCancelPending = true;
	InterruptPending = true;
	SetLatch(MyLatch);
}

static void
handle_interruption(SIGNAL_ARGS)
{
	int saved_errno = errno;

	cancel_if_interrupted();
	errno = saved_errno;
}

static void
handle_deadline(void)
{
	deadline_passed = true;
	cancel_if_interrupted();
}

/* Take back a cancellation not yet raised, unless it has another cause. */
static void
withdraw_cancellation(void)
{
	QueryCancelPending = false;
	cancel_if_interrupted();
}

void
qb_interrupt_install_handler(void)
{
	pqsignal(SIGUSR2, handle_interruption);
}

void
qb_interrupt_listen(QbSlot *slot)
{
	my_slot = slot;
	withdraw_cancellation();
}

QbInterruption
qb_worker_take_interruption(void)
{
	QbInterruption cause;

	if (my_slot == NULL)
		return QB_INTERRUPTION_NONE;

	LWLockAcquire(qb_slot_lock, LW_EXCLUSIVE);
	cause = my_slot->interruption;
	my_slot->interruption = QB_INTERRUPTION_NONE;
	if (cause == QB_INTERRUPTION_NONE && deadline_passed)
		cause = QB_INTERRUPTION_TIMEOUT;
	if (cause != QB_INTERRUPTION_NONE && my_slot->stop_by != 0)
		cause = QB_INTERRUPTION_STOP;
	LWLockRelease(qb_slot_lock);

	if (deadline_passed)
		qb_worker_set_deadline(0);
	if (cause != QB_INTERRUPTION_NONE)
		withdraw_cancellation();

	return cause;
}

void
qb_worker_set_deadline(int timeout_ms)
{
	if (deadline_timer == MAX_TIMEOUTS)
		deadline_timer = RegisterTimeout(USER_TIMEOUT, handle_deadline);

	disable_timeout(deadline_timer, false);
	if (deadline_passed)
	{
		deadline_passed = false;
		withdraw_cancellation();
	}

	if (timeout_ms > 0)
		enable_timeout_every(
			deadline_timer,
			TimestampTzPlusMilliseconds(GetCurrentTimestamp(), timeout_ms),
			REPEAT_DEADLINE_MS);
}

void
qb_worker_set_may_block(TimestampTz until)
{
	if (my_slot == NULL)
		return;

	LWLockAcquire(qb_slot_lock, LW_EXCLUSIVE);
	my_slot->may_block_until = until;
	LWLockRelease(qb_slot_lock);
}
