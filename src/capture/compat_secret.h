/*
 * compat_secret.h
 *	  What capture needs of the server that differs between its versions.
 */
#ifndef QB_CAPTURE_COMPAT_SECRET_H
#define QB_CAPTURE_COMPAT_SECRET_H

#include "utils/guc_tables.h"

/* A built-in setting's record.  16 exported find_option(). */
static inline const struct config_generic *
qb_find_setting(const char *name)
{
#if PG_VERSION_NUM >= 160000
	return find_option(name, false, true, DEBUG5);
#else
	struct config_generic **setting = (get_guc_variables) ();

	while (strcmp((*setting)->name, name) != 0)
		setting++;
	return *setting;
#endif
}

#endif /* QB_CAPTURE_COMPAT_SECRET_H */
