/*
 * attempt.h
 *	  Running a step that may fail or run users' code, as some role.
 */
#ifndef QB_BASE_ATTEMPT_H
#define QB_BASE_ATTEMPT_H

typedef struct QbAttempt
{
	Oid role;		   /* InvalidOid keeps the current one */
	double timeout_ms; /* 0 for none */
	bool read_only;
	bool roll_back; /* even on success, which releases the step's locks */

	/* Set on failure.  The message may quote users' data: do not publish. */
	bool timed_out;
	int sqlstate;
	char *message;
} QbAttempt;

/*
 * Run step(arg) in a subtransaction and the caller's memory context, under
 * SECURITY_RESTRICTED_OPERATION, undoing any setting that it changes.  Returns
 * false if it raised an error or ran out of time.  A cancellation from
 * outside, or by lock_timeout, is raised again.  Attempts nest.
 */
extern bool qb_attempt_run(QbAttempt *attempt, void (*step)(void *arg),
						   void *arg);

#endif /* QB_BASE_ATTEMPT_H */
