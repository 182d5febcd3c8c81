/*
 * document.c
 *	  Reading the fields of an untrusted JSON document.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "workload/document.h"

#define MAX_NUMBER 1e18
#define HASH_DIGITS 16

static char *
path_of(const QbField *field)
{
	if (field->parent == NULL)
		return "$";
	if (field->key != NULL)
		return psprintf("%s.%s", path_of(field->parent), field->key);
	return psprintf("%s[%d]", path_of(field->parent), field->index);
}

void
qb_document_refuse(const QbField *field, const char *fault)
{
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("invalid workload document: %s %s", path_of(field), fault),
			errhint("Pass the result of query_booster.export_workload()."));
}

static QbField *
make_field(const QbField *parent, const char *key, int index)
{
	QbField *field = palloc0(sizeof(QbField));

	field->parent = parent;
	field->key = key;
	field->index = index;
	return field;
}

QbField *
qb_document_root(Jsonb *document)
{
	QbField *root = make_field(NULL, NULL, 0);

	JsonbToJsonbValue(document, &root->value);
	return root;
}

static JsonbContainer *
as_object(const QbField *field)
{
	if (field->value.type != jbvBinary ||
		!JsonContainerIsObject(field->value.val.binary.data))
		qb_document_refuse(field, "is not an object");
	return field->value.val.binary.data;
}

QbField *
qb_document_member(const QbField *object, const char *key)
{
	QbField *member = make_field(object, key, 0);

	if (!getKeyJsonValueFromContainer(as_object(object), key,
									  (int) strlen(key), &member->value))
		qb_document_refuse(member, "is missing");
	return member;
}

bool
qb_document_has(const QbField *object, const char *key)
{
	JsonbValue value;

	return getKeyJsonValueFromContainer(as_object(object), key,
										(int) strlen(key), &value) != NULL;
}

static List *
children(const QbField *parent, int most)
{
	JsonbContainer *container = parent->value.val.binary.data;
	JsonbIterator *iterator = JsonbIteratorInit(container);
	JsonbIteratorToken token;
	JsonbValue value;
	List *fields = NIL;
	char *key = NULL;

	if (JsonContainerSize(container) > (uint32) most)
		qb_document_refuse(parent, psprintf("has more than %d items", most));

	while ((token = JsonbIteratorNext(&iterator, &value, true)) != WJB_DONE)
	{
		if (token == WJB_KEY)
			key = pnstrdup(value.val.string.val, value.val.string.len);
		else if (token == WJB_VALUE || token == WJB_ELEM)
		{
			QbField *field = make_field(parent, key, list_length(fields));

			field->value = value;
			fields = lappend(fields, field);
		}
	}
	return fields;
}

List *
qb_document_elements(const QbField *array, int most)
{
	if (array->value.type != jbvBinary ||
		!JsonContainerIsArray(array->value.val.binary.data))
		qb_document_refuse(array, "is not an array");
	return children(array, most);
}

List *
qb_document_members(const QbField *object, int most)
{
	as_object(object);
	return children(object, most);
}

char *
qb_document_string(const QbField *field, int max_bytes)
{
	if (field->value.type != jbvString)
		qb_document_refuse(field, "is not a string");
	if (field->value.val.string.len > max_bytes)
		qb_document_refuse(field,
						   psprintf("is longer than %d bytes", max_bytes));
	return pnstrdup(field->value.val.string.val, field->value.val.string.len);
}

char *
qb_document_string_or_null(const QbField *field, int max_bytes)
{
	return field->value.type == jbvNull ? NULL
										: qb_document_string(field, max_bytes);
}

bool
qb_document_bool(const QbField *field)
{
	if (field->value.type != jbvBool)
		qb_document_refuse(field, "is not true or false");
	return field->value.val.boolean;
}

double
qb_document_number(const QbField *field)
{
	char *digits;
	double number;

	if (field->value.type != jbvNumeric)
		qb_document_refuse(field, "is not a number");

	digits = DatumGetCString(DirectFunctionCall1(
		numeric_out, NumericGetDatum(field->value.val.numeric)));
	number = strtod(digits, NULL);
	pfree(digits);
	if (number < 0 || number > MAX_NUMBER)
		qb_document_refuse(field, "is out of range");
	return number;
}

uint64
qb_document_hash(const QbField *field)
{
	char *digits = qb_document_string(field, HASH_DIGITS);

	if (strspn(digits, "0123456789abcdef") != HASH_DIGITS)
		qb_document_refuse(field, "is not 16 hexadecimal digits");
	return strtou64(digits, NULL, 16);
}
