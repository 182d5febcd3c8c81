/*
 * failure.c
 *	  Recording a call that has raised an error.
 *
 * Nothing has been cleaned up yet: the process may hold any lightweight lock,
 * or be short of memory.  Marking a known statement needs neither a catalog
 * nor memory, so that is always done.  How much more is safe depends on where
 * an error with that code can come from.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "utils/timestamp.h"

#include "base/install.h"
#include "capture/failure.h"
#include "workload/store.h"

/* Does it come of other sessions or of the client, whatever the plan? */
static bool
is_unrelated_to_plan(int sqlstate)
{
	switch (ERRCODE_TO_CATEGORY(sqlstate))
	{
		case ERRCODE_CONNECTION_EXCEPTION:
		case ERRCODE_TRANSACTION_ROLLBACK:
		case ERRCODE_OPERATOR_INTERVENTION:
			return true;
		default:
			return sqlstate == ERRCODE_LOCK_NOT_AVAILABLE;
	}
}

/*
 * Can it be raised from inside the buffer, lock or file managers?  A look-up
 * in a catalog might then wait for this very process.  Other errors are raised
 * under the lock on a user's page at most, where the server itself makes such
 * look-ups.
 */
static bool
may_come_from_storage(int sqlstate)
{
	switch (ERRCODE_TO_CATEGORY(sqlstate))
	{
		case ERRCODE_INSUFFICIENT_RESOURCES:
			return sqlstate != ERRCODE_CONFIGURATION_LIMIT_EXCEEDED;
		case ERRCODE_SYSTEM_ERROR:
		case ERRCODE_INTERNAL_ERROR:
			return true;
		default:
			/* These are also what errcode_for_file_access() gives. */
			return sqlstate == ERRCODE_INSUFFICIENT_PRIVILEGE ||
				   sqlstate == ERRCODE_WRONG_OBJECT_TYPE;
	}
}

/* An INSERT of given rows has only one plan. */
static bool
inserts_given_rows(const PlannedStmt *plan)
{
	const Plan *source = outerPlan(plan->planTree);

	return plan->commandType == CMD_INSERT && plan->subplans == NIL &&
		   source != NULL && outerPlan(source) == NULL &&
		   (IsA(source, Result) || IsA(source, ValuesScan));
}

void
qb_failure_record(const QbCall *call, int sqlstate)
{
	const PlannedStmt *plan = call->query->plannedstmt;
	bool may_look_up = !may_come_from_storage(sqlstate);
	QbStatement failure;
	QbStoreNeeds needs;

	if (is_unrelated_to_plan(sqlstate) || inserts_given_rows(plan))
		return;

	failure = (QbStatement){.key = qb_call_key(call),
							.last_failed = GetCurrentTimestamp(),
							.last_sqlstate = sqlstate,
							.remote = RecoveryInProgress()};

	/* Applications run into constraints all day long. */
	needs = qb_store_note_failure(
		&failure, plan->commandType != CMD_SELECT &&
					  ERRCODE_TO_CATEGORY(sqlstate) ==
						  ERRCODE_INTEGRITY_CONSTRAINT_VIOLATION);

	if (sqlstate == ERRCODE_OUT_OF_MEMORY)
		return;
	if (may_look_up ? (needs.query || needs.exemplar) && qb_install_created()
					: needs.query && qb_install_was_created())
		qb_call_record_failure(call, &failure, may_look_up);
}
