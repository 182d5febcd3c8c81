/*
 * attempt.c
 *	  Running a step that may fail or run users' code, as some role.
 *
 * One timer serves all nested attempts.  It belongs to the attempt with the
 * earliest deadline; to those inside it, its expiry is a cancellation from
 * outside.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/guc.h"
#include "utils/resowner.h"
#include "utils/timeout.h"
#include "utils/timestamp.h"

#include "base/attempt.h"

static TimeoutId timer = MAX_TIMEOUTS; /* until it is registered */
static TimestampTz deadline = DT_NOEND;
static volatile sig_atomic_t timer_cancelled = false;

static void
cancel_step(void)
{
	/* A cancellation that is already on its way is someone else's. */
	if (QueryCancelPending)
		return;
	timer_cancelled = true;
	QueryCancelPending = true;
	InterruptPending = true;
}

/* Take the timer, unless an outer attempt's deadline comes first. */
static bool
take_timer(double timeout_ms)
{
	TimestampTz wanted;

	if (timeout_ms <= 0)
		return false;
	wanted =
		GetCurrentTimestamp() + (int64) (Min(timeout_ms, PG_INT32_MAX) * 1000);
	if (wanted >= deadline)
		return false;

	if (timer == MAX_TIMEOUTS)
		timer = RegisterTimeout(USER_TIMEOUT, cancel_step);
	deadline = wanted;
	enable_timeout_at(timer, deadline);
	return true;
}

/* Hand the timer back.  Returns whether it has raised its cancellation. */
static bool
return_timer(TimestampTz outer_deadline)
{
	bool raised;

	disable_timeout(timer, false);
	raised = timer_cancelled && !QueryCancelPending;
	if (timer_cancelled)
		QueryCancelPending = false;
	timer_cancelled = false;

	deadline = outer_deadline;
	if (deadline != DT_NOEND)
		enable_timeout_at(timer, deadline);
	return raised;
}

static void
run_restricted(const QbAttempt *attempt, void (*step)(void *arg), void *arg)
{
	int guc_level = NewGUCNestLevel();
	Oid user;
	int security;

	/* If the step raises, the subtransaction's abort undoes all this. */
	GetUserIdAndSecContext(&user, &security);
	SetUserIdAndSecContext(OidIsValid(attempt->role) ? attempt->role : user,
						   security | SECURITY_LOCAL_USERID_CHANGE |
							   SECURITY_RESTRICTED_OPERATION);
	if (attempt->read_only)
		XactReadOnly = true;

	step(arg);

	AtEOXact_GUC(false, guc_level);
	SetUserIdAndSecContext(user, security);
}

/* A user's function that says RAISE query_canceled has merely failed. */
static bool
is_cancellation(const ErrorData *error)
{
	return error->sqlerrcode == ERRCODE_QUERY_CANCELED &&
		   (error->funcname == NULL ||
			strcmp(error->funcname, "exec_stmt_raise") != 0);
}

/* That says nothing about the step. */
static bool
is_lock_timeout(const ErrorData *error)
{
	return error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE &&
		   error->funcname != NULL &&
		   strcmp(error->funcname, "ProcessInterrupts") == 0;
}

bool
qb_attempt_run(QbAttempt *attempt, void (*step)(void *arg), void *arg)
{
	MemoryContext context = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	TimestampTz outer_deadline = deadline;
	ErrorData *volatile error = NULL;
	volatile bool has_timer = false;

	attempt->sqlstate = 0;
	attempt->message = NULL;

	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(context);
	PG_TRY();
	{
		has_timer = take_timer(attempt->timeout_ms);
		run_restricted(attempt, step, arg);
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(context);
		error = CopyErrorData();
		FlushErrorState();
	}
	PG_END_TRY();
	attempt->timed_out =
		has_timer && return_timer(outer_deadline) && error != NULL;

	if (error != NULL || attempt->roll_back)
		RollbackAndReleaseCurrentSubTransaction();
	else
		ReleaseCurrentSubTransaction();
	MemoryContextSwitchTo(context);
	CurrentResourceOwner = owner;

	if (error == NULL)
		return true;
	if ((is_cancellation(error) || is_lock_timeout(error)) &&
		!attempt->timed_out)
		ReThrowError(error);

	attempt->sqlstate = error->sqlerrcode;
	attempt->message =
		pstrdup(attempt->timed_out ? "ran out of time" : error->message);
	FreeErrorData(error);
	return false;
}
