/*
 * listing.c
 *	  What the functions that return rows have in common.
 */
#include "postgres.h"

#include "catalog/pg_authid.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/tuplestore.h"

#include "api/listing.h"
#include "base/table.h"

void
qb_listing_begin(QbListing *listing, FunctionCallInfo fcinfo)
{
	InitMaterializedSRF(fcinfo, 0);
	listing->result = (ReturnSetInfo *) fcinfo->resultinfo;
	listing->column = 0;
}

void
qb_listing_add_or_null(QbListing *listing, Datum value, bool present)
{
	if (listing->column == QB_LISTING_MAX_COLUMNS)
		elog(ERROR, "too many columns in a listing");

	listing->values[listing->column] = value;
	listing->nulls[listing->column] = !present;
	listing->column++;
}

void
qb_listing_add(QbListing *listing, Datum value)
{
	qb_listing_add_or_null(listing, value, true);
}

void
qb_listing_add_text(QbListing *listing, const char *text_or_null)
{
	if (text_or_null != NULL)
		qb_listing_add(listing, CStringGetTextDatum(text_or_null));
	else
		qb_listing_add_or_null(listing, 0, false);
}

void
qb_listing_end_row(QbListing *listing)
{
	TupleDesc columns = listing->result->setDesc;

	if (listing->column != columns->natts)
		elog(ERROR, "a row has %d columns, but its function declares %d",
			 listing->column, columns->natts);

	tuplestore_putvalues(listing->result->setResult, columns, listing->values,
						 listing->nulls);
	listing->column = 0;
}

bool
qb_listing_may_see_all(void)
{
	return has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_STATS);
}

bool
qb_listing_may_see_role(Oid role)
{
	return qb_listing_may_see_all() || has_privs_of_role(GetUserId(), role);
}

bool
qb_listing_may_see_table(Oid relid)
{
	return qb_listing_may_see_all() ||
		   has_privs_of_role(GetUserId(), qb_table_owner(relid));
}
