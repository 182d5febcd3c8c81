/*
 * exemplar.c
 *	  Making a runnable copy of a call.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/float.h"
#include "utils/guc_tables.h"
#include "utils/lsyscache.h"
#include "utils/plancache.h"
#include "utils/typcache.h"

#include "base/compat.h"
#include "capture/exemplar.h"
#include "capture/origin.h"
#include "capture/variables.h"
#include "workload/redact.h"
#include "workload/token.h"

#define TOO_LARGE "it is larger than 32 kB with its parameters"

/* Each array, range or row around a value can double its quotes. */
#define MAX_NESTING 3

bool
qb_exemplar_has_source(const PlannedStmt *plan)
{
	return plan->canSetTag && plan->stmt_location >= 0;
}

/*
 * Can values be printed without an error, and read back?  Output functions are
 * written in C and installed by a superuser, so none is a user's code.
 */
static bool
type_round_trips(Oid type, int nesting)
{
	TupleDesc row;
	bool result = true;

	if (nesting > MAX_NESTING)
		return false;

	switch (get_typtype(type))
	{
		case TYPTYPE_BASE:
			type = get_element_type(type);
			return !OidIsValid(type) || type_round_trips(type, nesting + 1);
		case TYPTYPE_ENUM:
			return true;
		case TYPTYPE_DOMAIN:
			return type_round_trips(getBaseType(type), nesting);
		case TYPTYPE_RANGE:
			return type_round_trips(get_range_subtype(type), nesting + 1);
		case TYPTYPE_MULTIRANGE:
			return type_round_trips(get_multirange_range(type), nesting);
		case TYPTYPE_COMPOSITE:
			/* Loading a row type would wait for a lock on its table. */
			row = lookup_type_cache(type, 0)->tupDesc;
			for (int i = 0; row != NULL && result && i < row->natts; i++)
			{
				Form_pg_attribute field = TupleDescAttr(row, i);

				result = field->attisdropped ||
						 type_round_trips(field->atttypid, nesting + 1);
			}
			return row != NULL && result;
		default:
			return type == UNKNOWNOID;
	}
}

/* In the forms that read back exactly, whatever the session has chosen. */
static char *
print_value(Oid type, Datum value)
{
	int session_digits = extra_float_digits;
	int session_date_style = DateStyle;
	Oid output;
	bool is_varlena;
	char *printed;

	getTypeOutputInfo(type, &output, &is_varlena);
	extra_float_digits = 1;
	DateStyle = USE_ISO_DATES;
	printed = OidOutputFunctionCall(output, value);
	extra_float_digits = session_digits;
	DateStyle = session_date_style;
	return printed;
}

/* Returns why it could not, or NULL.  *room is the bytes still allowed. */
static char *
add_param(QbExemplar *exemplar, ParamExternData given, int64 *room)
{
	QbParam *param = palloc0(sizeof(QbParam));

	exemplar->params = lappend(exemplar->params, param);
	param->type = OidIsValid(given.ptype) ? given.ptype : TEXTOID;
	if (given.isnull || !OidIsValid(given.ptype))
		return NULL;

	if (!type_round_trips(given.ptype, 0))
		return "a parameter's type cannot be read back from text";

	/* The table that a value was toasted in may be gone by now. */
	if (get_typlen(given.ptype) == -1 &&
		(VARATT_IS_EXTERNAL_ONDISK(DatumGetPointer(given.value)) ||
		 (int64) toast_raw_datum_size(given.value) > *room))
		return "a parameter's value is too large";

	param->value = print_value(given.ptype, given.value);
	*room -= (int64) strlen(param->value);
	return *room < 0 ? TOO_LARGE : NULL;
}

/* Sets the text, and *param_ids.  Returns why it could not, or NULL. */
static char *
set_text(QbDraft *draft, const QueryDesc *query, List **param_ids)
{
	QbExemplar *exemplar = draft->exemplar;
	const PlannedStmt *plan = query->plannedstmt;
	ParamListInfo params = query->params;
	QbTokenizer tokens;

	if (!qb_exemplar_has_source(plan))
		return "it comes from a rule or a pre-parsed function body";

	qb_token_begin(&tokens, query->sourceText, plan->stmt_location,
				   plan->stmt_len);
	qb_token_skip_wrapper(&tokens);
	if (tokens.end - tokens.token.start > QB_MAX_EXEMPLAR_BYTES)
		return TOO_LARGE;

	exemplar->text = qb_variables_rewrite(query, param_ids);
	draft->is_source = exemplar->text != NULL;
	if (draft->is_source)
		return NULL;

	if (!qb_token_starts_query(&tokens.token) &&
		!qb_token_is_word(&tokens.token, "create") &&
		!qb_token_is_word(&tokens.token, "copy"))
		return "it runs as part of another command";
	if (params != NULL && params->paramFetch != NULL)
		return "its variables are not known";

	exemplar->text =
		pnstrdup(tokens.token.start, tokens.end - tokens.token.start);
	for (int id = 1; params != NULL && id <= params->numParams; id++)
		*param_ids = lappend_int(*param_ids, id);
	return NULL;
}

bool
qb_exemplar_begin(QbDraft *draft, const QbCall *call, bool reads_tables,
				  char **reason)
{
	QbExemplar *exemplar = palloc0(sizeof(QbExemplar));
	int64 room = QB_MAX_EXEMPLAR_BYTES;
	List *param_ids = NIL;
	Bitmapset *needed;

	*draft = (QbDraft){.exemplar = exemplar};
	*reason = set_text(draft, call->query, &param_ids);
	if (*reason != NULL)
		return false;

	needed = qb_redact_text(exemplar, reads_tables);
	foreach_int(id, needed != NULL ? param_ids : NIL)
	{
		ParamExternData given = qb_variables_fetch(call->query->params, id);

		given.isnull |=
			!bms_is_member(list_length(exemplar->params) + 1, needed);
		*reason = add_param(exemplar, given, &room);
		if (*reason != NULL)
			return false;
	}

	exemplar->generic_plan =
		exemplar->params != NIL &&
		plan_cache_mode == PLAN_CACHE_MODE_FORCE_GENERIC_PLAN;
	exemplar->cursor_options = call->cursor_options;
	exemplar->row_limit = call->row_limit;
	exemplar->elapsed_ms = call->elapsed_ms;
	return true;
}

static void
add_setting(QbExemplar *exemplar, const char *name, const char *value)
{
	QbSetting *setting = palloc(sizeof(QbSetting));

	setting->name = pstrdup(name);
	setting->value = pstrdup(value);
	exemplar->settings = lappend(exemplar->settings, setting);
}

static void
add_settings(QbExemplar *exemplar, const QbCall *call)
{
	static const char *const meanings[] = {"DateStyle", "IntervalStyle",
										   "TimeZone",
										   "standard_conforming_strings"};
	int count;
	struct config_generic **changed = get_explain_guc_options(&count);

	add_setting(exemplar, "search_path", call->search_path);
	for (size_t i = 0; i < lengthof(meanings); i++)
		add_setting(exemplar, meanings[i],
					GetConfigOption(meanings[i], false, false));

	/* A replay has the server's and the database's settings already. */
	for (int i = 0; i < count; i++)
	{
		const char *name = changed[i]->name;
		const char *value = GetConfigOption(name, false, false);

		if (changed[i]->source > PGC_S_DATABASE && value != NULL &&
			strcmp(name, "search_path") != 0 &&
			qb_exemplar_allows_setting(name, value))
			add_setting(exemplar, name, value);
	}
}

bool
qb_exemplar_finish(QbDraft *draft, const QbCall *call, char **reason)
{
	QbExemplar *exemplar = draft->exemplar;

	exemplar->secret = qb_origin_is_secret(call, exemplar, draft->is_source);
	add_settings(exemplar, call);
	if (qb_exemplar_fits(exemplar))
		return true;
	*reason = TOO_LARGE;
	return false;
}
