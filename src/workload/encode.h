/*
 * encode.h
 *	  Statements as bytes, for shared memory and the workload file.
 */
#ifndef QB_WORKLOAD_ENCODE_H
#define QB_WORKLOAD_ENCODE_H

#include "lib/stringinfo.h"

#include "workload/statement.h"

/* Raise it with any change to the encoding. */
#define QB_ENCODING_VERSION 2

/* The same encoding, but of every value, secret or not. */
#define QB_UNREDACTED_VERSION 1

extern void qb_encode_exemplar(StringInfo buffer, const QbExemplar *exemplar);
extern QbExemplar *qb_decode_exemplar(StringInfo buffer);

extern void qb_encode_writes(StringInfo buffer, const List *writes);
extern List *qb_decode_writes(StringInfo buffer);

extern void qb_encode_statement(StringInfo buffer,
								const QbStatement *statement);
extern QbStatement *qb_decode_statement(StringInfo buffer);

#endif /* QB_WORKLOAD_ENCODE_H */
