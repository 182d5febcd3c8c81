/*
 * plan_settings.h
 *	  Putting a plan rule's settings in force while one statement is planned.
 */
#ifndef QB_STEER_PLAN_SETTINGS_H
#define QB_STEER_PLAN_SETTINGS_H

#include "nodes/pg_list.h"

typedef struct QbPlanSettings
{
	List *overrides;
	bool custom_plans; /* plan_cache_mode=force_custom_plan */
	char *accepted;	   /* the settings that take effect, to show to people */
} QbPlanSettings;

/*
 * Parse "name=value,...", which is untrusted, passing over whatever is not
 * allowed or is the session's own choice.  Returns NULL if nothing is left.
 */
extern QbPlanSettings *qb_plan_settings_parse(const char *text);

/* Put the settings in force; the next call takes them out of force again. */
extern void qb_plan_settings_toggle(QbPlanSettings *settings);

#endif /* QB_STEER_PLAN_SETTINGS_H */
