/*
 * document.h
 *	  Reading the fields of an untrusted JSON document.
 *
 * Whatever is missing, of another type or out of range raises an error that
 * gives its path.
 */
#ifndef QB_WORKLOAD_DOCUMENT_H
#define QB_WORKLOAD_DOCUMENT_H

#include "nodes/pg_list.h"
#include "utils/jsonb.h"

/* A value, and where in the document it is. */
typedef struct QbField
{
	JsonbValue value;
	const struct QbField *parent; /* NULL for the document itself */
	const char *key;			  /* NULL for an element of an array */
	int index;
} QbField;

extern QbField *qb_document_root(Jsonb *document);
extern QbField *qb_document_member(const QbField *object, const char *key);
extern bool qb_document_has(const QbField *object, const char *key);

/* Lists of QbField. */
extern List *qb_document_elements(const QbField *array, int most);
extern List *qb_document_members(const QbField *object, int most);

extern char *qb_document_string(const QbField *field, int max_bytes);
extern char *qb_document_string_or_null(const QbField *field, int max_bytes);
extern bool qb_document_bool(const QbField *field);

/* Not negative, and small enough for an int64. */
extern double qb_document_number(const QbField *field);

/* Sixteen hexadecimal digits. */
extern uint64 qb_document_hash(const QbField *field);

/* Raises.  fault completes a sentence that starts with the field's path. */
extern void qb_document_refuse(const QbField *field, const char *fault);

#endif /* QB_WORKLOAD_DOCUMENT_H */
