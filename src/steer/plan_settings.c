/*
 * plan_settings.c
 *	  Putting a plan rule's settings in force while one statement is planned.
 *
 * The allowed settings are plain variables that the planner reads, so they are
 * assigned directly.  That keeps each one's source intact, which is how we
 * know what the session set, and lets a nested planner run have them back.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "utils/builtins.h"
#include "utils/plancache.h"
#include "utils/varlena.h"

#include "base/compat.h"
#include "steer/plan_settings.h"

/* For the numeric ones.  The join search is exponential in its limits. */
#define QB_MAX_SETTING_VALUE 32

typedef struct Override
{
	struct config_generic *option;
	double other_value; /* the one that is not in force */
} Override;

/* Set by the session, its connection options or its role. */
static bool
is_sessions_own(const struct config_generic *option)
{
	return option->source >= PGC_S_USER;
}

static bool
parse_value(const struct config_generic *option, const char *text,
			double *value)
{
	bool flag;

	if (strcmp(option->name, "join_collapse_limit") == 0 ||
		strcmp(option->name, "from_collapse_limit") == 0 ||
		strcmp(option->name, "random_page_cost") == 0)
		return parse_real(text, value, 0, NULL) && *value >= 1 &&
			   *value <= QB_MAX_SETTING_VALUE;

	if (option->vartype != PGC_BOOL || !parse_bool(text, &flag))
		return false;
	*value = flag;
	return strcmp(option->name, "jit") == 0 ||
		   (option->group == QUERY_TUNING_METHOD &&
			strncmp(option->name, "enable_", strlen("enable_")) == 0);
}

static bool
accept_setting(QbPlanSettings *settings, const char *name, const char *value)
{
	struct config_generic *option = find_option(name, false, true, DEBUG5);
	Override *override;

	if (option == NULL || is_sessions_own(option))
		return false;

	if (strcmp(name, "plan_cache_mode") == 0)
	{
		settings->custom_plans = plan_cache_mode == PLAN_CACHE_MODE_AUTO &&
								 strcmp(value, "force_custom_plan") == 0;
		return settings->custom_plans;
	}

	/* Toggling restores a variable only if it is listed once. */
	foreach_ptr(Override, earlier, settings->overrides)
		if (earlier->option == option)
			return false;

	override = palloc(sizeof(Override));
	override->option = option;
	if (!parse_value(option, value, &override->other_value))
		return false;
	settings->overrides = lappend(settings->overrides, override);
	return true;
}

QbPlanSettings *
qb_plan_settings_parse(const char *text)
{
	QbPlanSettings *settings = palloc0(sizeof(QbPlanSettings));
	StringInfoData accepted;
	List *items;

	if (!SplitGUCList(pstrdup(text), ',', &items))
		return NULL;

	initStringInfo(&accepted);
	foreach_ptr(char, name, items)
	{
		char *value = strchr(name, '=');

		if (value == NULL)
			continue;
		*value++ = '\0';
		if (accept_setting(settings, name, value))
			appendStringInfo(&accepted, "%s%s=%s",
							 accepted.len > 0 ? ", " : "", name, value);
	}
	settings->accepted = accepted.data;
	return accepted.len > 0 ? settings : NULL;
}

/* Assign value to the setting's variable, and return what that held. */
static double
exchange(struct config_generic *option, double value)
{
	double old_value;

	if (option->vartype == PGC_BOOL)
	{
		old_value = *((struct config_bool *) option)->variable;
		*((struct config_bool *) option)->variable = value != 0;
	}
	else if (option->vartype == PGC_INT)
	{
		old_value = *((struct config_int *) option)->variable;
		*((struct config_int *) option)->variable = (int) value;
	}
	else
	{
		old_value = *((struct config_real *) option)->variable;
		*((struct config_real *) option)->variable = value;
	}
	return old_value;
}

void
qb_plan_settings_toggle(QbPlanSettings *settings)
{
	/* A function that runs during planning may have a SET clause. */
	foreach_ptr(Override, override, settings->overrides)
		if (!is_sessions_own(override->option))
			override->other_value =
				exchange(override->option, override->other_value);
}
