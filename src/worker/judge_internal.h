/*
 * judge_internal.h
 *	  What judge.c and judge_planning.c share.
 */
#ifndef QB_WORKER_JUDGE_INTERNAL_H
#define QB_WORKER_JUDGE_INTERNAL_H

#include "worker/judge.h"

typedef struct QbMember
{
	QbVerdict verdict;
	bool lenient;	/* it is active, and must not flap */
	bool protected; /* it is rejected only if it changes answers */

	/* What it did to a statement that is now shielded, and a word for that. */
	char *harm;
	const char *harm_kind;

	double saved_ms; /* in the calls recorded so far */
} QbMember;

typedef struct QbJudge
{
	QbCycle *cycle;
	QbComparer *comparer;
	List *members;	 /* QbMember, largest first */
	List *standings; /* QbStanding */
	QbLayout without;
} QbJudge;

/* What the statement would see if the set were published as it stands. */
extern QbLayout qb_judge_layout(const QbJudge *judge,
								const QbStatement *statement);

/* Shield the statement from all members, and measure it again. */
extern void qb_judge_shield_from_all(QbJudge *judge, QbStanding *standing,
									 char *harm);

/* Take the member out, and measure again the statements that this affects. */
extern void qb_judge_reject(QbJudge *judge, QbMember *member, char *reason);

/* Hold against the members what they add to the statements' planning. */
extern void qb_judge_planning(QbJudge *judge);

#endif /* QB_WORKER_JUDGE_INTERNAL_H */
