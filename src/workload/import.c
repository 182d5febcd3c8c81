/*
 * import.c
 *	  Adding an exported workload to this database's.
 *
 * The whole document is read before the store is touched.  A statement from
 * elsewhere has its origin folded into its key's context.  So it never mixes
 * with the same statement seen here, and a later import replaces it.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "nodes/parsenodes.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/hsearch.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "base/compat.h"
#include "base/settings.h"
#include "base/table.h"
#include "workload/document.h"
#include "workload/redact.h"
#include "workload/shape.h"
#include "workload/store.h"
#include "workload/transfer.h"

/* A document may have this many bytes for each statement that we can hold. */
#define BYTES_PER_STATEMENT 16384

#define MAX_NAME_BYTES (NAMEDATALEN - 1)
#define MAX_REASON_BYTES 200
#define MAX_SETTINGS 100
#define MAX_SKIPPED 1000
#define SQLSTATE_BYTES 5

/* Text grows when it is converted to this database's encoding. */
#define MAX_TEXT_BYTES (MAX_CONVERSION_GROWTH * QB_MAX_EXEMPLAR_BYTES)

typedef struct Importer
{
	Oid fallback_role;
	uint64 own_origin;
	QbImport result;
} Importer;

/* A statement that the store has. */
typedef struct Held
{
	QbStatementKey key;
	const QbStatement *statement;
	bool in_document;
} Held;

static void
note_skipped(Importer *importer, char *what)
{
	foreach_ptr(char, noted, importer->result.skipped)
	{
		if (strcmp(noted, what) == 0)
			return;
	}
	if (list_length(importer->result.skipped) < MAX_SKIPPED)
		importer->result.skipped = lappend(importer->result.skipped, what);
}

static double
get_number(const QbField *object, const char *key)
{
	return qb_document_number(qb_document_member(object, key));
}

static bool
get_bool(const QbField *object, const char *key)
{
	return qb_document_bool(qb_document_member(object, key));
}

static uint64
get_hash(const QbField *object, const char *key)
{
	return qb_document_hash(qb_document_member(object, key));
}

static uint64
get_nonzero_hash(const QbField *object, const char *key)
{
	uint64 hash = get_hash(object, key);

	if (hash == 0)
		qb_document_refuse(qb_document_member(object, key), "is zero");
	return hash;
}

static TimestampTz
get_time(const QbField *object, const char *key)
{
	return (TimestampTz) get_number(object, key) - QB_EXPORT_EPOCH_USECS;
}

static List *
get_elements(const QbField *object, const char *key, int most)
{
	return qb_document_elements(qb_document_member(object, key), most);
}

/* Reads [schema, name].  Returns the name as SQL writes it. */
static char *
get_name(const QbField *object, const char *key, Oid *schema_oid, char **name)
{
	List *parts = get_elements(object, key, 2);
	char *schema;

	if (list_length(parts) != 2)
		qb_document_refuse(qb_document_member(object, key),
						   "is not a schema and a name");
	schema = qb_document_string(linitial(parts), MAX_NAME_BYTES);
	*name = qb_document_string(lsecond(parts), MAX_NAME_BYTES);
	*schema_oid = get_namespace_oid(schema, true);
	return quote_qualified_identifier(schema, *name);
}

/* InvalidOid if there is no such user's table. */
static Oid
get_table(Importer *importer, const QbField *object)
{
	Oid schema;
	char *name;
	char *quoted = get_name(object, "table", &schema, &name);
	Oid relid = get_relname_relid(name, schema);
	char kind = get_rel_relkind(relid);

	if (relid >= FirstNormalObjectId && !isAnyTempNamespace(schema) &&
		(kind == RELKIND_RELATION || kind == RELKIND_PARTITIONED_TABLE ||
		 kind == RELKIND_MATVIEW || kind == RELKIND_FOREIGN_TABLE))
		return qb_table_root(relid);

	note_skipped(importer, psprintf("table %s does not exist", quoted));
	return InvalidOid;
}

/* 0 if there is no such column. */
static AttrNumber
read_column(Importer *importer, const QbField *field, Oid relid)
{
	char *name = qb_document_string(field, MAX_NAME_BYTES);
	AttrNumber attnum = get_attnum(relid, name);
	char *table;

	if (attnum > 0)
		return attnum;
	table = qb_table_name(relid);
	if (table != NULL)
		note_skipped(importer, psprintf("column %s.%s does not exist", table,
										quote_identifier(name)));
	return InvalidAttrNumber;
}

static QbFilterKind
read_filter_kind(const QbField *field)
{
	char *name = qb_document_string(field, MAX_NAME_BYTES);

	for (int kind = 0; kind <= QB_FILTER_OTHER; kind++)
	{
		if (strcmp(name, qb_export_filter_kinds[kind]) == 0)
			return kind;
	}
	qb_document_refuse(field, "is not a kind of filter");
	pg_unreachable();
}

static QbPattern *
read_pattern(Importer *importer, const QbField *object)
{
	QbPattern *pattern = palloc0(sizeof(QbPattern));
	List *filters = get_elements(object, "filters", QB_MAX_FILTERS);

	pattern->relid = get_table(importer, object);
	foreach_ptr(QbField, field, filters)
	{
		QbFilter filter;

		filter.attnum = read_column(
			importer, qb_document_member(field, "column"), pattern->relid);
		filter.kind = read_filter_kind(qb_document_member(field, "kind"));
		filter.wrapped = get_bool(field, "wrapped");
		if (filter.attnum > 0)
			qb_pattern_add_filter(pattern, filter);
	}
	pattern->calls = get_number(object, "calls");
	pattern->total_ms = get_number(object, "total_ms");
	pattern->rows_scanned = get_number(object, "rows_scanned");
	pattern->rows_kept = get_number(object, "rows_kept");
	pattern->rows_joined = get_number(object, "rows_joined");
	pattern->rows_sorted = get_number(object, "rows_sorted");
	pattern->rows_returned = get_number(object, "rows_returned");
	pattern->pages_read = get_number(object, "pages_read");
	pattern->table_rows = get_number(object, "table_rows");
	return pattern;
}

static QbWrite *
read_write(Importer *importer, const QbField *object)
{
	QbWrite *write = palloc0(sizeof(QbWrite));
	List *columns =
		get_elements(object, "updated_columns", MaxHeapAttributeNumber);

	write->relid = get_table(importer, object);
	write->rows_inserted = get_number(object, "rows_inserted");
	write->rows_updated = get_number(object, "rows_updated");
	write->rows_deleted = get_number(object, "rows_deleted");
	foreach_ptr(QbField, column, columns)
	{
		AttrNumber attnum = read_column(importer, column, write->relid);

		if (attnum > 0)
			write->updated_columns =
				bms_add_member(write->updated_columns, attnum);
	}
	return write;
}

/* Its type is InvalidOid if there is no such type. */
static QbParam *
read_param(Importer *importer, const QbField *object)
{
	QbParam *param = palloc(sizeof(QbParam));
	Oid schema;
	char *name;
	char *quoted = get_name(object, "type", &schema, &name);

	param->value = qb_document_string_or_null(
		qb_document_member(object, "value"), MAX_TEXT_BYTES);
	param->type =
		GetSysCacheOid2(TYPENAMENSP, Anum_pg_type_oid, CStringGetDatum(name),
						ObjectIdGetDatum(schema));
	if (!OidIsValid(param->type))
		note_skipped(importer, psprintf("type %s does not exist", quoted));
	return param;
}

static List *
read_settings(Importer *importer, const QbField *object)
{
	List *fields = qb_document_members(object, MAX_SETTINGS);
	List *settings = NIL;

	foreach_ptr(QbField, field, fields)
	{
		QbSetting *setting = palloc(sizeof(QbSetting));

		if (strlen(field->key) > MAX_NAME_BYTES)
			qb_document_refuse(object, "has a name that is too long");
		setting->name = pstrdup(field->key);
		setting->value = qb_document_string(field, MAX_TEXT_BYTES);
		if (qb_exemplar_allows_setting(setting->name, setting->value))
			settings = lappend(settings, setting);
		else
			note_skipped(importer, psprintf("setting \"%s\" is not allowed",
											setting->name));
	}
	return settings;
}

/* NULL if it cannot be used here. */
static QbExemplar *
read_exemplar(Importer *importer, const QbField *object)
{
	QbExemplar *exemplar = palloc0(sizeof(QbExemplar));
	List *params = get_elements(object, "params", QB_MAX_EXEMPLAR_BYTES);
	bool types_exist = true;

	exemplar->text =
		qb_document_string(qb_document_member(object, "text"), MAX_TEXT_BYTES);
	foreach_ptr(QbField, field, params)
	{
		QbParam *param = read_param(importer, field);

		types_exist &= OidIsValid(param->type);
		exemplar->params = lappend(exemplar->params, param);
	}
	exemplar->settings =
		read_settings(importer, qb_document_member(object, "settings"));
	exemplar->generic_plan = get_bool(object, "generic_plan");
	if (get_bool(object, "parallel"))
		exemplar->cursor_options |= CURSOR_OPT_PARALLEL_OK;
	if (get_bool(object, "cursor"))
		exemplar->cursor_options |= CURSOR_OPT_FAST_PLAN;
	if (qb_document_has(object, "no_scroll") && get_bool(object, "no_scroll"))
		exemplar->cursor_options |= CURSOR_OPT_NO_SCROLL;
	exemplar->row_limit = (uint64) get_number(object, "row_limit");
	exemplar->elapsed_ms = get_number(object, "elapsed_ms");

	if (qb_exemplar_fits(exemplar))
		return types_exist ? exemplar : NULL;
	note_skipped(importer, "an exemplar is larger than 32 kB");
	return NULL;
}

static void
read_exemplars(Importer *importer, const QbField *object, bool failed,
			   QbStatement *statement)
{
	foreach_ptr(
		QbField, field,
		get_elements(object, "exemplars", failed ? 1 : QB_MAX_EXEMPLARS))
	{
		QbExemplar *exemplar = read_exemplar(importer, field);

		if (exemplar == NULL)
			continue;
		exemplar->failed = failed;
		statement->exemplars = lappend(statement->exemplars, exemplar);
	}
}

static void
read_failure(Importer *importer, const QbField *object, QbStatement *statement)
{
	const QbField *field = qb_document_member(object, "sqlstate");
	const char *code = qb_document_string(field, SQLSTATE_BYTES);

	if (strspn(code, "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ") != SQLSTATE_BYTES)
		qb_document_refuse(field, "is not an SQLSTATE");
	statement->last_sqlstate =
		MAKE_SQLSTATE(code[0], code[1], code[2], code[3], code[4]);
	statement->last_failed = Min(get_time(object, "at"), statement->last_seen);
	read_exemplars(importer, object, true, statement);
}

/* Whoever wrote the statement must not come to run as someone else. */
static void
assign_role(Importer *importer, QbStatement *statement, const char *name)
{
	Oid role = get_role_oid(name, true);

	if (OidIsValid(role) && member_can_set_role(GetUserId(), role))
	{
		statement->key.role = role;
		return;
	}

	statement->key.role = importer->fallback_role;
	statement->key.context ^=
		hash_bytes((const unsigned char *) name, (int) strlen(name));
	if (OidIsValid(importer->fallback_role))
		return;

	statement->key.role = GetUserId();
	statement->exemplars = NIL;
	statement->no_exemplar_reason = "it was imported without its role";
	note_skipped(importer,
				 psprintf(OidIsValid(role)
							  ? "role %s is not one that you may become"
							  : "role %s does not exist",
						  quote_identifier(name)));
}

static void
read_totals(const QbField *object, QbStatement *statement)
{
	statement->calls = get_number(object, "calls");
	statement->total_ms = get_number(object, "total_ms");
	statement->cancelled_calls = get_number(object, "cancelled_calls");
	statement->lifetime_calls = get_number(object, "lifetime_calls");
	statement->lifetime_ms = get_number(object, "lifetime_ms");
	statement->recent_ms = get_number(object, "recent_ms");
	statement->recent_buffers = get_number(object, "recent_buffers");
	statement->origin_seen = get_time(object, "last_seen");

	/* It is news here, however long ago it ran. */
	statement->last_seen = GetCurrentTimestamp();
	statement->first_seen =
		Min(get_time(object, "first_seen"), statement->last_seen);
	if (statement->calls == 0 && !qb_document_has(object, "failure"))
		qb_document_refuse(qb_document_member(object, "calls"), "is zero");
}

/* NULL if one of its tables does not exist. */
static QbStatement *
read_statement(Importer *importer, const QbField *object)
{
	QbStatement *statement = palloc0(sizeof(QbStatement));
	List *patterns = get_elements(object, "patterns", QB_MAX_PATTERNS);
	List *writes = get_elements(object, "writes", QB_MAX_WRITES);
	char *query = qb_document_string(qb_document_member(object, "query"),
									 MAX_TEXT_BYTES);

	statement->origin = get_nonzero_hash(object, "origin");
	if (statement->origin == importer->own_origin)
		statement->origin = 0;
	statement->key.database = MyDatabaseId;
	statement->key.shape = get_nonzero_hash(object, "shape");
	statement->key.context = get_hash(object, "context") ^ statement->origin;
	statement->query = qb_shape_text(query, 0, 0, QB_MAX_QUERY_BYTES);
	statement->remote = true;
	statement->keep_private = !qb_save_constants;
	read_totals(object, statement);

	statement->no_exemplar_reason = qb_document_string_or_null(
		qb_document_member(object, "no_exemplar_reason"), MAX_REASON_BYTES);
	importer->result.withheld +=
		statement->no_exemplar_reason != NULL &&
		strcmp(statement->no_exemplar_reason, QB_EXPORT_NO_RIGHT) == 0;
	read_exemplars(importer, object, false, statement);
	if (qb_document_has(object, "failure"))
		read_failure(importer, qb_document_member(object, "failure"),
					 statement);
	foreach_ptr(QbField, field, patterns)
		statement->patterns =
			lappend(statement->patterns, read_pattern(importer, field));
	foreach_ptr(QbField, field, writes)
		statement->writes =
			lappend(statement->writes, read_write(importer, field));
	assign_role(importer, statement,
				qb_document_string(qb_document_member(object, "role"),
								   MAX_NAME_BYTES));
	qb_redact_statement(statement);

	return qb_statement_touches(statement, InvalidOid) ? NULL : statement;
}

/* The document's statements, as fields. */
static List *
read_heading(Jsonb *document, const QbField *root)
{
	const QbField *format = qb_document_member(root, "format");
	const QbField *version;
	QbStoreUsage usage;
	List *statements;

	if (strcmp(qb_document_string(format, MAX_NAME_BYTES), QB_EXPORT_FORMAT) !=
		0)
		qb_document_refuse(format, "is not \"" QB_EXPORT_FORMAT "\"");

	version = qb_document_member(root, "version");
	if (qb_document_number(version) > QB_EXPORT_VERSION)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg(
				"workload document has format version %g, which is newer than version %d",
				qb_document_number(version), QB_EXPORT_VERSION),
			errhint("Upgrade query_booster on this server."));
	if (qb_document_number(version) != QB_EXPORT_VERSION)
		qb_document_refuse(version, "is not a known version");

	qb_store_usage(&usage);
	if ((int64) VARSIZE(document) >
		(int64) usage.capacity * BYTES_PER_STATEMENT)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("workload document is larger than %d kB",
					   usage.capacity * (BYTES_PER_STATEMENT / 1024)),
				errhint("Raise \"query_booster.max_statements\"."));

	statements = get_elements(root, "statements", usage.capacity);
	if (qb_document_has(root, "failed_statements"))
		statements =
			list_concat(statements, get_elements(root, "failed_statements",
												 usage.capacity -
													 list_length(statements)));
	return statements;
}

static bool
is_news(const QbStatement *statement, const QbStatement *held)
{
	/* Of its own statements this database knows best. */
	if (statement->origin == 0 || held->origin != statement->origin)
		return false;
	if (statement->origin_seen == held->origin_seen)
		return held->exemplars == NIL && statement->exemplars != NIL;
	return statement->origin_seen > held->origin_seen;
}

static void
store_statements(Importer *importer, List *statements, uint64 origin,
				 TimestampTz exported_at)
{
	HASHCTL options = {.keysize = sizeof(QbStatementKey),
					   .entrysize = sizeof(Held),
					   .hcxt = CurrentMemoryContext};
	HTAB *by_key = hash_create("query_booster import", 256, &options,
							   HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	List *before = qb_store_read(MyDatabaseId);
	List *from_origin = NIL;

	foreach_ptr(QbStatement, statement, before)
	{
		Held *held = hash_search(by_key, &statement->key, HASH_ENTER, NULL);

		*held = (Held){statement->key, statement, false};
		if (statement->origin != origin ||
			!member_can_set_role(GetUserId(), statement->key.role))
			continue;
		if (statement->origin_seen > exported_at)
		{
			note_skipped(
				importer,
				"a later export from the same server was imported already");
			importer->result.unchanged = list_length(statements);
			return;
		}
		from_origin = lappend(from_origin, held);
	}

	foreach_ptr(QbStatement, statement, statements)
	{
		Held *held = hash_search(by_key, &statement->key, HASH_FIND, NULL);

		if (held != NULL)
			held->in_document = true;
		if (held == NULL || is_news(statement, held->statement))
		{
			qb_store_put(statement);
			importer->result.imported++;
		}
		else
			importer->result.unchanged++;
	}

	foreach_ptr(Held, held, from_origin)
	{
		if (!held->in_document)
			qb_store_forget(&held->key);
	}
}

QbImport
qb_import_workload(Jsonb *document, Oid fallback_role)
{
	Importer importer = {.fallback_role = fallback_role,
						 .own_origin = qb_export_origin()};
	const QbField *root = qb_document_root(document);
	List *fields = read_heading(document, root);
	uint64 origin = get_nonzero_hash(root, "origin");
	TimestampTz exported_at = get_time(root, "exported_at");
	List *statements = NIL;

	if (OidIsValid(fallback_role))
	{
		char *name = GetUserNameFromId(fallback_role, false);

		if (!member_can_set_role(GetUserId(), fallback_role))
			ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
					errmsg("must be able to SET ROLE \"%s\"", name));
	}

	foreach_ptr(QbField, field, fields)
	{
		QbStatement *statement = read_statement(&importer, field);

		if (statement != NULL)
			statements = lappend(statements, statement);
		CHECK_FOR_INTERRUPTS();
	}
	store_statements(&importer, statements, origin, exported_at);
	return importer.result;
}
