/*
 * standby_list.c
 *	  Which standbys a database has, and how the last pull from each went.
 *
 * The catalog has the servers.  The outcomes are in a file of the database,
 * which is rewritten only when one of them changes.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_foreign_server.h"
#include "foreign/foreign.h"
#include "libpq/pqformat.h"
#include "miscadmin.h"
#include "utils/fmgroids.h"

#include "base/compat.h"
#include "base/statefile.h"
#include "worker/standby.h"

#define WRAPPER_NAME "query_booster_standby"
#define FILE_VERSION 1

const char *
qb_standby_state_name(QbStandbyState state)
{
	static const char *const names[] = {[QB_STANDBY_NEW] = "not asked yet",
										[QB_STANDBY_PULLED] = "pulled",
										[QB_STANDBY_FAILING] = "failing",
										[QB_STANDBY_IS_PRIMARY] =
											"is the primary",
										[QB_STANDBY_UNTRUSTED] = "ignored"};

	return names[state];
}

static char *
file_name(void)
{
	return psprintf("%u.standbys", MyDatabaseId);
}

static List *
list_servers(void)
{
	Oid wrapper = get_foreign_data_wrapper_oid(WRAPPER_NAME, true);
	Relation catalog = table_open(ForeignServerRelationId, AccessShareLock);
	List *standbys = NIL;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&key, Anum_pg_foreign_server_srvfdw, BTEqualStrategyNumber,
				F_OIDEQ, ObjectIdGetDatum(wrapper));
	scan = systable_beginscan(catalog, InvalidOid, false, NULL, 1, &key);
	while ((tuple = systable_getnext(scan)) != NULL)
	{
		Form_pg_foreign_server form =
			(Form_pg_foreign_server) GETSTRUCT(tuple);
		QbStandby *standby = palloc0(sizeof(QbStandby));

		standby->server = form->oid;
		standby->owner = form->srvowner;
		standby->name = pstrdup(NameStr(form->srvname));
		standbys = lappend(standbys, standby);
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);

	return standbys;
}

static void
read_outcomes(List *standbys)
{
	StringInfo file = qb_statefile_read(file_name(), FILE_VERSION);

	while (file != NULL && file->cursor < file->len)
	{
		Oid server = pq_getmsgint(file, 4);
		QbStandbyState state = (QbStandbyState) pq_getmsgbyte(file);
		TimestampTz retry_at = pq_getmsgint64(file);
		char *problem = qb_statefile_get_string(file);

		foreach_ptr(QbStandby, standby, standbys)
		{
			if (standby->server != server || state >= QB_STANDBY_UNTRUSTED)
				continue;
			standby->state = state;
			standby->retry_at = retry_at;
			standby->problem = problem;
		}
	}
}

List *
qb_standby_list(void)
{
	List *standbys = list_servers();

	if (standbys != NIL)
		read_outcomes(standbys);

	/* A standby names the statements that we run, and as whom. */
	foreach_ptr(QbStandby, standby, standbys)
	{
		if (superuser_arg(standby->owner))
			continue;
		standby->state = QB_STANDBY_UNTRUSTED;
		standby->problem = "Only a server that a superuser owns is used.";
	}
	return standbys;
}

void
qb_standby_save(List *standbys)
{
	StringInfo saved = qb_statefile_read(file_name(), FILE_VERSION);
	StringInfoData file;

	initStringInfo(&file);
	foreach_ptr(QbStandby, standby, standbys)
	{
		pq_sendint32(&file, standby->server);
		pq_sendbyte(&file, standby->state);
		pq_sendint64(&file, standby->retry_at);
		qb_statefile_put_string(&file, standby->problem);
	}

	if (saved == NULL || saved->len - saved->cursor != file.len ||
		memcmp(saved->data + saved->cursor, file.data, file.len) != 0)
		(void) qb_statefile_write(file_name(), FILE_VERSION, &file, LOG);
}
