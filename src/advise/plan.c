/*
 * plan.c
 *	  Searching for planner settings under which a statement runs faster.
 *
 * Settings are tried one at a time, each on top of the winners so far.  Most
 * leave the plan as it is and are never run; the rest are cut off as soon as
 * they are no better.  Among many tries one may win by luck, so the winner is
 * measured once more from scratch.
 */
#include "postgres.h"

#include "advise/plan.h"
#include "base/compat.h"
#include "base/settings.h"
#include "base/table.h"

/* Settings bind all future constants, so they must gain more than an index. */
#define MIN_PLAN_GAIN 0.25

#define MIN_SAVING_MS 1.0

#define MAX_WINNERS 3

#define CUSTOM_PLANS "plan_cache_mode=force_custom_plan"
#define NO_JIT "jit=off"

typedef struct Choice
{
	const char *settings;

	/* It can matter only if the outline of the plan has this. */
	const char *node;
	const char *other_node;
} Choice;

static const Choice choices[] = {
	{NO_JIT, ""},
	{"enable_nestloop=off", "Nested Loop"},
	{"enable_hashjoin=off", "Hash Join"},
	{"enable_mergejoin=off", "Merge Join"},
	{"enable_hashjoin=off,enable_mergejoin=off", "Hash Join", "Merge Join"},
	{"random_page_cost=1.1", "Seq Scan", "Bitmap"},
	{"enable_seqscan=off", "Seq Scan"},
	{"enable_bitmapscan=off", "Bitmap"},
	{"enable_indexscan=off", "Index"},
	{"enable_sort=off", "Sort"},
	{"enable_hashagg=off", "HashAggregate"},
	{"enable_memoize=off", "Memoize"},
	{"enable_material=off", "Material"},
	{"join_collapse_limit=1", "Join", "Nested Loop"},
	{"join_collapse_limit=12,from_collapse_limit=12", "Join", "Nested Loop"},
};

static double
min_gain(void)
{
	return Max(qb_min_gain, MIN_PLAN_GAIN);
}

double
qb_plan_gain_ratio(void)
{
	return qb_timings_gain_ratio(min_gain());
}

static QbQuestion
make_question(const QbStatement *statement, const char *before,
			  const char *after)
{
	return (QbQuestion){.statement = statement,
						.before.plan_settings = before,
						.after.plan_settings = after,
						.generic_before = strcmp(after, CUSTOM_PLANS) == 0,
						.min_gain = min_gain()};
}

QbComparison *
qb_plan_measure(const QbStatement *statement, const char *settings,
				QbCompareFunction compare)
{
	QbQuestion question = make_question(statement, "", settings);

	/* The figure for "before" is shown to people: try not to cut it off. */
	question.patience_ms = Min(2 * statement->recent_ms, 1000);
	return compare(qb_compare_create(), &question);
}

static bool
is_clear_win(const QbComparison *found)
{
	return found->measured && found->gains && found->gains_always &&
		   found->before.ms - found->after.ms >= MIN_SAVING_MS;
}

/* The settings, and those of more that they lack. */
static char *
combine(const char *settings, const char *more)
{
	char *result = pstrdup(settings);

	while (*more != '\0')
	{
		char *item = pnstrdup(more, strcspn(more, ","));

		if (strstr(result, item) == NULL)
			result = psprintf("%s%s%s", result, *result ? "," : "", item);
		more += strlen(item);
		more += *more == ',';
	}
	return result;
}

/*
 * Do the statement's sessions settle on a generic plan that is far worse than
 * a custom one?  They do if their time is nearer to the generic plan's.
 */
static bool
suffers_from_generic_plan(const QbStatement *statement,
						  QbCompareFunction compare, QbComparison **proof)
{
	const QbExemplar *slowest = linitial(statement->exemplars);

	if (slowest->params == NIL)
		return false;
	*proof = qb_plan_measure(statement, CUSTOM_PLANS, compare);
	return (*proof)->gains && !(*proof)->loses &&
		   (*proof)->before.ms > 2 * (*proof)->after.ms &&
		   statement->recent_ms * statement->recent_ms >
			   (*proof)->before.ms * (*proof)->after.ms;
}

/* What the statement's slowest exemplar does under these settings. */
static const QbOutcome *
plan_under(const QbStatement *statement, const char *settings,
		   QbComparer *comparer, QbCompareFunction compare)
{
	QbStatement slowest = *statement;
	QbQuestion question = make_question(&slowest, settings, settings);

	slowest.exemplars = list_make1(linitial(statement->exemplars));
	question.plan_only = true;
	return &compare(comparer, &question)->after;
}

static bool
applies_to(const Choice *choice, const QbOutcome *plan)
{
	if (strcmp(choice->settings, NO_JIT) == 0)
		return plan->uses_jit;
	return strstr(plan->outline, choice->node) != NULL ||
		   (choice->other_node != NULL &&
			strstr(plan->outline, choice->other_node) != NULL);
}

char *
qb_plan_search(const QbStatement *statement, QbCompareFunction compare,
			   QbComparison **proof)
{
	QbComparer *comparer = qb_compare_create();
	char *best = "";
	const QbOutcome *plan = plan_under(statement, best, comparer, compare);
	int winners = 0;

	if (plan->outline == NULL)
		return NULL;
	if (suffers_from_generic_plan(statement, compare, proof))
		return pstrdup(CUSTOM_PLANS);

	for (int i = 0; i < lengthof(choices) && winners < MAX_WINNERS; i++)
	{
		char *settings = combine(best, choices[i].settings);
		const QbOutcome *other;
		QbQuestion question;

		if (!applies_to(&choices[i], plan))
			continue;

		/* A disabled node that cannot be avoided inflates the cost. */
		other = plan_under(statement, settings, comparer, compare);
		if (other->uses_jit && !plan->uses_jit)
			settings = combine(settings, NO_JIT);

		question = make_question(statement, best, settings);
		question.gain_or_nothing = true;
		if (other->outline == NULL ||
			!is_clear_win(compare(comparer, &question)))
			continue;
		best = settings;
		plan = plan_under(statement, best, comparer, compare);
		if (plan->outline == NULL)
			return NULL;
		winners++;
	}
	if (winners == 0)
		return NULL;

	*proof = qb_plan_measure(statement, best, compare);
	return is_clear_win(*proof) ? best : NULL;
}

Oid
qb_plan_anchor(const QbStatement *statement)
{
	Oid anchor = InvalidOid;

	foreach_ptr(QbPattern, pattern, statement->patterns)
	{
		if (qb_settings_excludes(pattern->relid))
			return InvalidOid;
		if (qb_table_refusal(pattern->relid) == NULL &&
			(!OidIsValid(anchor) || pattern->relid < anchor))
			anchor = pattern->relid;
	}
	return anchor;
}
