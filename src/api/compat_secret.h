/*
 * compat_secret.h
 *	  What the SQL functions need that differs between the server's versions.
 */
#ifndef QB_API_COMPAT_SECRET_H
#define QB_API_COMPAT_SECRET_H

#include "catalog/pg_namespace.h"
#include "utils/acl.h"

/* 16 folded pg_namespace_aclcheck() into object_aclcheck(). */
static inline AclResult
qb_schema_aclcheck(Oid schema, Oid role, AclMode mode)
{
#if PG_VERSION_NUM >= 160000
	return object_aclcheck(NamespaceRelationId, schema, role, mode);
#else
	return pg_namespace_aclcheck(schema, role, mode);
#endif
}

#endif /* QB_API_COMPAT_SECRET_H */
