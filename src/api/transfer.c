/*
 * transfer.c
 *	  export_workload() and import_workload().
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"

#include "api/constants.h"
#include "api/listing.h"
#include "base/compat.h"
#include "base/install.h"
#include "workload/store.h"
#include "workload/transfer.h"

PG_FUNCTION_INFO_V1(qb_export);
PG_FUNCTION_INFO_V1(qb_export_for_tests);
PG_FUNCTION_INFO_V1(qb_import);

Datum
qb_export(PG_FUNCTION_ARGS)
{
	QbExportRights rights = {qb_listing_may_see_role, qb_constants_may_see};

	qb_install_require();
	PG_RETURN_JSONB_P(qb_export_workload(&rights));
}

/*
 * Shows what is in memory.  The extension does not declare it; tests do, which
 * takes a superuser.
 */
Datum
qb_export_for_tests(PG_FUNCTION_ARGS)
{
	QbExportRights rights = {qb_listing_may_see_role, qb_constants_may_see,
							 superuser()};

	qb_install_require();
	PG_RETURN_JSONB_P(qb_export_workload(&rights));
}

Datum
qb_import(PG_FUNCTION_ARGS)
{
	ArrayBuildState *skipped =
		initArrayResult(TEXTOID, CurrentMemoryContext, false);
	QbListing listing;
	QbImport import;

	qb_install_require();
	if (PG_ARGISNULL(0))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("workload document is null"));

	import = qb_import_workload(
		PG_GETARG_JSONB_P(0), PG_ARGISNULL(1) ? InvalidOid : PG_GETARG_OID(1));
	qb_store_save();

	foreach_ptr(char, what, import.skipped)
		accumArrayResult(skipped, CStringGetTextDatum(what), false, TEXTOID,
						 CurrentMemoryContext);

	qb_listing_begin(&listing, fcinfo);
	qb_listing_add(&listing, Int32GetDatum(import.imported));
	qb_listing_add(&listing, Int32GetDatum(import.unchanged));
	qb_listing_add(&listing, makeArrayResult(skipped, CurrentMemoryContext));
	qb_listing_end_row(&listing);
	PG_RETURN_VOID();
}
