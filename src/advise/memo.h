/*
 * memo.h
 *	  What samples and costings have shown, kept from one cycle to the next.
 */
#ifndef QB_ADVISE_MEMO_H
#define QB_ADVISE_MEMO_H

#include "advise/model.h"

typedef enum QbTopic
{
	QB_TOPIC_DISTINCT, /* of a key */
	QB_TOPIC_DENSITY,
	QB_TOPIC_REPEATS,
	QB_TOPIC_LEAN, /* of a candidate */
	QB_TOPIC_SIZE,
	QB_TOPIC_COSTING /* of a query under a set of candidates */
} QbTopic;

typedef struct QbFact
{
	double figures[3];
} QbFact;

/*
 * This database's memo, in the current memory context.  With save_constants
 * off it starts empty and is not saved.
 */
extern QbMemo *qb_memo_load(void);

/* Of the facts on this table, save only those that are used from now on. */
extern void qb_memo_revisit(QbMemo *memo, Oid relid);

extern void qb_memo_save(QbMemo *memo);
extern void qb_memo_forget(void);

/*
 * subject is a fingerprint of all that the fact depends on.  Where the table
 * has no memo, nothing is recalled or noted.
 */
extern bool qb_memo_recall(const QbTable *table, QbTopic topic, uint64 subject,
						   QbFact *fact);
extern void qb_memo_note(const QbTable *table, QbTopic topic, uint64 subject,
						 QbFact fact);

#endif /* QB_ADVISE_MEMO_H */
