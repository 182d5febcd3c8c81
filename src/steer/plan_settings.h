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
	int nest_level;	   /* of settings, at which they are in force; or 0 */
	bool custom_plans; /* plan_cache_mode=force_custom_plan */
	char *accepted;	   /* the settings that take effect, for people; or NULL */
} QbPlanSettings;

/*
 * Put in force "name=value,...", which is untrusted, passing over whatever is
 * not allowed or is the session's own choice.  They take the place of the
 * outer ones, of a statement whose planning has led to this.  Either argument
 * may be NULL.
 */
extern QbPlanSettings qb_plan_settings_begin(const char *text,
											 const QbPlanSettings *outer);

/* Take them out of force.  After an error, the abort does that. */
extern void qb_plan_settings_end(const QbPlanSettings *settings);

#endif /* QB_STEER_PLAN_SETTINGS_H */
