/*
 * sandbox.h
 *	  The conditions under which every step of a replay runs.
 */
#ifndef QB_REPLAY_SANDBOX_H
#define QB_REPLAY_SANDBOX_H

#include "base/attempt.h"
#include "replay/replay.h"

/*
 * Run step(arg) like qb_attempt_run(), but read-only, as the statement's role
 * and under the exemplar's settings.  It is not counted, captured or logged,
 * and fails rather than call a function that is not harmless.
 */
extern bool qb_sandbox_run(const QbReplay *replay, QbAttempt *attempt,
						   void (*step)(void *arg), void *arg);

/* Can we tell that calling this function changes nothing? */
extern bool qb_sandbox_allows_function(Oid function);

#endif /* QB_REPLAY_SANDBOX_H */
