/*
 * standby_validator.c
 *	  Checking the options of a standby's foreign server and user mapping.
 */
#include "postgres.h"

#include "access/reloptions.h"
#include "catalog/pg_foreign_server.h"
#include "catalog/pg_foreign_table.h"
#include "catalog/pg_user_mapping.h"
#include "fmgr.h"
#include "nodes/parsenodes.h"

#include "base/compat.h"
#include "worker/request.h"
#include "worker/standby_link.h"

PG_FUNCTION_INFO_V1(qb_standby_validator);

static void
check_option(const char *name, Oid catalog)
{
	Oid home = qb_link_option_catalog(name);

	if (home == catalog)
		return;

	ereport(
		ERROR, errcode(ERRCODE_FDW_INVALID_OPTION_NAME),
		errmsg("invalid option \"%s\" for a standby", name),
		home == UserMappingRelationId
			? errhint("It belongs in the user mapping.")
		: home == ForeignServerRelationId
			? errhint("It belongs in the server's options.")
			: errhint("A server takes connection parameters such as host "
					  "and port; a user mapping takes user and password."));
}

Datum
qb_standby_validator(PG_FUNCTION_ARGS)
{
	List *options = untransformRelOptions(PG_GETARG_DATUM(0));
	Oid catalog = PG_GETARG_OID(1);

	if (catalog == ForeignTableRelationId)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot create a foreign table on a standby's server"),
				errhint("Use postgres_fdw to read its tables."));

	foreach_node(DefElem, option, options)
		check_option(option->defname, catalog);

	/* An idle database would otherwise never learn of its new standby. */
	if (catalog == ForeignServerRelationId || catalog == UserMappingRelationId)
		qb_request_visit_at_commit();
	PG_RETURN_VOID();
}
