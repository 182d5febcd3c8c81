/*
 * standby.c
 *	  What the primary learns from its standbys.  None can be declared yet.
 */
#include "postgres.h"

#include "worker/standby.h"

bool
qb_standby_pull(bool asked)
{
	return false;
}

int64
qb_standby_index_scans(Oid index)
{
	return 0;
}

bool
qb_standby_usage_known(void)
{
	return true;
}
