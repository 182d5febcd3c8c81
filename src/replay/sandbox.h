/*
 * sandbox.h
 *	  The conditions under which every step of a replay runs.
 */
#ifndef QB_REPLAY_SANDBOX_H
#define QB_REPLAY_SANDBOX_H

#include "utils/relcache.h"

#include "base/attempt.h"
#include "replay/replay.h"

/* What other modules and parallel workers get in place of a replay's text. */
#define QB_REPLAY_TEXT "query_booster replay"

/*
 * Run step(arg) like qb_attempt_run(), but read-only, as the statement's role
 * and under the exemplar's settings.  It is not counted, captured or logged,
 * and fails rather than call a function that is not harmless.
 */
extern bool qb_sandbox_run(const QbReplay *replay, QbAttempt *attempt,
						   void (*step)(void *arg), void *arg);

/* The same, but as the attempt's role and under the current settings. */
extern bool qb_sandbox_attempt(QbAttempt *attempt, void (*step)(void *arg),
							   void *arg);

/* An index's expressions and predicate, as the planner has them. */
typedef struct QbIndexClauses
{
	List *expressions;
	List *predicate;
} QbIndexClauses;

/*
 * Use this for any index in a user's table.  The relcache folds the constants
 * in its definition, which would run the user's functions with our rights.
 * Returns false if it has such a call.
 */
extern bool qb_sandbox_read_index(Relation index, QbIndexClauses *clauses);

/* Can we tell that calling this function changes nothing? */
extern bool qb_sandbox_allows_function(Oid function);

#endif /* QB_REPLAY_SANDBOX_H */
