/*
 * advise.c
 *	  The SQL function advise().
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/parsenodes.h"
#include "utils/array.h"
#include "utils/builtins.h"

#include "advise/advise.h"
#include "api/optimizations.h"
#include "base/compat.h"
#include "base/install.h"
#include "workload/shape.h"

PG_FUNCTION_INFO_V1(qb_advise);

/* The text as a statement that the caller has run once. */
static QbStatement *
statement_for(char *query)
{
	QbStatement *statement = palloc0(sizeof(QbStatement));
	QbExemplar *exemplar = palloc0(sizeof(QbExemplar));
	QbSetting *path = palloc(sizeof(QbSetting));

	path->name = "search_path";
	path->value = pstrdup(namespace_search_path);
	exemplar->text = query;
	exemplar->settings = list_make1(path);
	exemplar->cursor_options = CURSOR_OPT_PARALLEL_OK;

	statement->key.database = MyDatabaseId;
	statement->key.role = GetUserId();
	statement->key.shape = qb_shape_of(query, 0, 0);
	statement->query = query;
	statement->calls = 1;
	statement->recent_ms = statement->total_ms = 1;
	statement->exemplars = list_make1(exemplar);
	return statement;
}

Datum
qb_advise(PG_FUNCTION_ARGS)
{
	QbListing listing;
	QbAdvice *advice;
	Datum query;

	qb_install_require();
	if (PG_ARGISNULL(0))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("the statement to advise must not be null"));
	query = PG_GETARG_DATUM(0);

	advice = qb_advise_statement(qb_registry_load_brief(CurrentMemoryContext),
								 statement_for(TextDatumGetCString(query)));

	qb_listing_begin(&listing, fcinfo);
	foreach_ptr(QbOptimization, proposal, advice->proposals)
		qb_optimizations_add_recommendation(
			&listing, proposal,
			PointerGetDatum(
				construct_array(&query, 1, TEXTOID, -1, false, TYPALIGN_INT)));
	return (Datum) 0;
}
