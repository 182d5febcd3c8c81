/*
 * plan_settings.c
 *	  Putting a plan rule's settings in force while one statement is planned.
 *
 * They are set as a function's SET clause sets them, so the server restores
 * them however the planning ends, and whatever a function that it calls sets.
 * Meanwhile they pass for the session's own, so a nested planner run is told
 * which are ours.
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
	const char *usual_value; /* without any rule */
	const char *value;		 /* NULL if it only undoes an outer rule */
} Override;

/* Set by the session, its connection options or its role; or by us. */
static bool
is_sessions_own(const struct config_generic *option)
{
	return option->source >= PGC_S_USER;
}

static bool
is_allowed(const struct config_generic *option, const char *text)
{
	double number;
	bool flag;

	if (strcmp(option->name, "join_collapse_limit") == 0 ||
		strcmp(option->name, "from_collapse_limit") == 0 ||
		strcmp(option->name, "random_page_cost") == 0)
		return parse_real(text, &number, 0, NULL) && number >= 1 &&
			   number <= QB_MAX_SETTING_VALUE &&
			   set_config_option(option->name, text, PGC_USERSET,
								 PGC_S_SESSION, GUC_ACTION_SAVE, false, DEBUG5,
								 false) != 0;

	return option->vartype == PGC_BOOL && option->context == PGC_USERSET &&
		   parse_bool(text, &flag) &&
		   (strcmp(option->name, "jit") == 0 ||
			(option->group == QUERY_TUNING_METHOD &&
			 strncmp(option->name, "enable_", strlen("enable_")) == 0));
}

static Override *
add_override(QbPlanSettings *settings, struct config_generic *option,
			 const char *usual_value)
{
	Override *override = palloc(sizeof(Override));

	*override = (Override){option, pstrdup(usual_value)};
	settings->overrides = lappend(settings->overrides, override);
	return override;
}

/* Leave alone what a function that runs during the outer planning has set. */
static void
undo_outer(QbPlanSettings *settings, const QbPlanSettings *outer)
{
	foreach_ptr(Override, override, outer->overrides)
	{
		const GucStack *latest = override->option->stack;

		if (latest != NULL && latest->nest_level == outer->nest_level &&
			latest->state == GUC_SAVE)
			add_override(settings, override->option, override->usual_value);
	}
}

static bool
accept_setting(QbPlanSettings *settings, const char *name, const char *value)
{
	struct config_generic *option = find_option(name, false, true, DEBUG5);
	Override *override = NULL;

	if (option == NULL)
		return false;

	if (strcmp(name, "plan_cache_mode") == 0)
	{
		settings->custom_plans = !is_sessions_own(option) &&
								 plan_cache_mode == PLAN_CACHE_MODE_AUTO &&
								 strcmp(value, "force_custom_plan") == 0;
		return settings->custom_plans;
	}

	foreach_ptr(Override, earlier, settings->overrides)
		if (earlier->option == option)
			override = earlier;
	if ((override ? override->value != NULL : is_sessions_own(option)) ||
		!is_allowed(option, value))
		return false;

	if (override == NULL)
		override = add_override(settings, option,
								GetConfigOption(option->name, false, false));
	override->value = value;
	return true;
}

static void
accept_settings(QbPlanSettings *settings, const char *text)
{
	StringInfoData accepted;
	List *items;

	if (!SplitGUCList(pstrdup(text), ',', &items))
		return;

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
	if (accepted.len > 0)
		settings->accepted = accepted.data;
}

QbPlanSettings
qb_plan_settings_begin(const char *text, const QbPlanSettings *outer)
{
	QbPlanSettings settings = {0};

	if (outer != NULL)
		undo_outer(&settings, outer);
	if (text != NULL)
		accept_settings(&settings, text);

	if (settings.overrides != NIL)
		settings.nest_level = NewGUCNestLevel();
	foreach_ptr(Override, override, settings.overrides)
		(void) set_config_option(
			override->option->name,
			override->value ? override->value : override->usual_value,
			PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
	return settings;
}

void
qb_plan_settings_end(const QbPlanSettings *settings)
{
	if (settings->nest_level != 0)
		AtEOXact_GUC(true, settings->nest_level);
}
