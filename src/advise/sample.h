/*
 * sample.h
 *	  A block sample of a table, and what it says about keys.
 */
#ifndef QB_ADVISE_SAMPLE_H
#define QB_ADVISE_SAMPLE_H

#include "advise/model.h"

/* Rows are in physical order. */
typedef struct QbSample
{
	int count;
	double table_rows;		   /* estimated from the sample */
	int *blocks;			   /* of each row, counting sampled blocks only */
	int *leaves;			   /* of each row: its place in the table's list */
	struct QbValues **columns; /* by attribute number; those read only */
} QbSample;

/* One key's value in each row of the sample. */
typedef struct QbValues
{
	int16 typlen;
	bool typbyval;
	char typalign;
	Datum *datums;
	bool *nulls;
	uint32 *hashes; /* these two are filled on first use */
	float *ranks;
} QbValues;

/* Something seen in the sample: a key's value, or an entry of a GIN index. */
typedef struct QbSighting
{
	uint64 hash;
	int block;
} QbSighting;

/* Each of these is worked out once and then kept in the model. */
extern const QbSample *qb_sample_of(QbTable *table);
extern const QbValues *qb_sample_values(QbKey *key);
extern const uint32 *qb_sample_hashes(QbKey *key);
extern double qb_sample_key_distinct(QbKey *key);

/* Each value's place in the key's order, from 0 to 1; equal for equals. */
extern const float *qb_sample_ranks(QbKey *key);

/* For each row, whether all the conditions hold. */
extern bool *qb_sample_matches(QbTable *table, List *conditions);

/* How many distinct things the whole table holds, given those sighted. */
extern double qb_sample_distinct(const QbSample *sample,
								 const QbSighting *sightings, int count);

#endif /* QB_ADVISE_SAMPLE_H */
