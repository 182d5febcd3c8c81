/*
 * procedures.c
 *	  run(), apply() and the other calls that change something.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "fmgr.h"
#include "nodes/parsenodes.h"
#include "utils/inval.h"

#include "base/install.h"
#include "base/settings.h"
#include "worker/request.h"
#include "worker/worker.h"

PG_FUNCTION_INFO_V1(qb_run);
PG_FUNCTION_INFO_V1(qb_apply);
PG_FUNCTION_INFO_V1(qb_revert);
PG_FUNCTION_INFO_V1(qb_ban);
PG_FUNCTION_INFO_V1(qb_unban);
PG_FUNCTION_INFO_V1(qb_keep);
PG_FUNCTION_INFO_V1(qb_remove_all);
PG_FUNCTION_INFO_V1(qb_reset);

static void
check_callable(FunctionCallInfo fcinfo, QbJobKind kind)
{
	const char *name = qb_worker_job_name(kind);

	qb_install_require();

	if (RecoveryInProgress())
		ereport(ERROR, errcode(ERRCODE_READ_ONLY_SQL_TRANSACTION),
				errmsg("cannot call query_booster.%s() on a standby", name),
				errhint("Call it on the primary."));
	if (XactReadOnly)
		ereport(ERROR, errcode(ERRCODE_READ_ONLY_SQL_TRANSACTION),
				errmsg("cannot call query_booster.%s() in a read-only "
					   "transaction",
					   name));
	if (castNode(CallContext, fcinfo->context)->atomic || IsSubTransaction())
		ereport(ERROR, errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
				errmsg("cannot call query_booster.%s() inside a transaction "
					   "block",
					   name),
				errdetail("Its work would wait for that transaction to end."),
				errhint("Send the CALL as a statement of its own, outside "
						"BEGIN, functions and exception blocks."));
	if (qb_paused && qb_worker_job_can_pause(kind))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot call query_booster.%s() while paused", name),
				errhint("Turn \"query_booster.paused\" off and reload."));
	if (PG_NARGS() > 0 && PG_ARGISNULL(0))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("id of an optimization cannot be null"),
				errhint("Take one from query_booster.optimizations() or "
						"query_booster.recommendations()."));
}

static Datum
request(FunctionCallInfo fcinfo, QbJobKind kind)
{
	QbJob job = {.kind = kind};

	check_callable(fcinfo, kind);
	if (PG_NARGS() > 0)
		job.id = PG_GETARG_INT64(0);

	qb_request_run(&job);

	/*
	 * What follows in this transaction is planned with the worker's changes.
	 */
	AcceptInvalidationMessages();
	PG_RETURN_VOID();
}

Datum
qb_run(PG_FUNCTION_ARGS)
{
	return request(fcinfo, QB_JOB_RUN);
}

Datum
qb_apply(PG_FUNCTION_ARGS)
{
	return request(fcinfo, QB_JOB_APPLY);
}

Datum
qb_revert(PG_FUNCTION_ARGS)
{
	return request(fcinfo, QB_JOB_REVERT);
}

Datum
qb_ban(PG_FUNCTION_ARGS)
{
	return request(fcinfo, QB_JOB_BAN);
}

Datum
qb_unban(PG_FUNCTION_ARGS)
{
	return request(fcinfo, QB_JOB_UNBAN);
}

Datum
qb_keep(PG_FUNCTION_ARGS)
{
	return request(fcinfo, QB_JOB_KEEP);
}

Datum
qb_remove_all(PG_FUNCTION_ARGS)
{
	return request(fcinfo, QB_JOB_REMOVE_ALL);
}

Datum
qb_reset(PG_FUNCTION_ARGS)
{
	return request(fcinfo, QB_JOB_RESET);
}
