/*
 * compat_reorder.h
 *	  Version 18 interfaces for rewriting tables, supplied for 15 to 17.
 */
#ifndef QB_BASE_COMPAT_REORDER_H
#define QB_BASE_COMPAT_REORDER_H

#include "access/htup_details.h"
#include "catalog/index.h"
#include "commands/vacuum.h"
#include "common/relpath.h"
#include "storage/lock.h"
#include "utils/guc.h"
#include "utils/rel.h"
#include "utils/syscache.h"

/* 16 renamed file nodes to locators, and gathered vacuum's cutoffs. */
#if PG_VERSION_NUM >= 160000
#include "utils/relfilenumbermap.h"
#else
#include "utils/relfilenodemap.h"

#define RelFileLocator RelFileNode
#define spcOid spcNode
#define relNumber relNode
#define rd_locator rd_node
#define rd_newRelfilelocatorSubid rd_newRelfilenodeSubid
#define rd_firstRelfilelocatorSubid rd_firstRelfilenodeSubid
#define RelationAssumeNewRelfilelocator RelationAssumeNewRelfilenode
#define RelidByRelfilenumber RelidByRelfilenode

struct VacuumCutoffs
{
	TransactionId OldestXmin;
	MultiXactId OldestMxact;
	TransactionId FreezeLimit;
	MultiXactId MultiXactCutoff;
};

static inline bool
vacuum_get_cutoffs(Relation rel, const VacuumParams *params,
				   struct VacuumCutoffs *cutoffs)
{
	return vacuum_set_xid_limits(
		rel, params->freeze_min_age, params->freeze_table_age,
		params->multixact_freeze_min_age, params->multixact_freeze_table_age,
		&cutoffs->OldestXmin, &cutoffs->OldestMxact, &cutoffs->FreezeLimit,
		&cutoffs->MultiXactCutoff);
}
#endif

/* 17 moved operator class options out of IndexInfo. */
#if PG_VERSION_NUM < 170000
#define index_create(heap, name, id, parent, constraint, file, info, columns, \
					 am, tablespace, collations, opclasses, opclass_options,  \
					 column_options, statistics_targets, ...)                 \
	((info)->ii_OpclassOptions = (opclass_options),                           \
	 index_create(heap, name, id, parent, constraint, file, info, columns,    \
				  am, tablespace, collations, opclasses, column_options,      \
				  __VA_ARGS__))

/* It also let LockHeldByMe() accept a stronger lock. */
#define LockHeldByMe(tag, mode, or_stronger) LockHeldByMe(tag, mode)

#define RestrictSearchPath()                                                  \
	set_config_option("search_path", "pg_catalog, pg_temp", PGC_USERSET,      \
					  PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false)
#endif

/* 17 renamed backend IDs, and added get_rel_relam(). */
#if PG_VERSION_NUM < 170000
#define INVALID_PROC_NUMBER InvalidBackendId

static inline Oid
get_rel_relam(Oid relid)
{
	HeapTuple tuple = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid));

	return tuple ? ((Form_pg_class) GETSTRUCT(tuple))->relam : InvalidOid;
}
#endif

/* 18 returns a relation's path by value. */
#if PG_VERSION_NUM >= 180000
#define QB_RELATION_PATH(locator) (relpathperm(locator, MAIN_FORKNUM).str)
#else
#define QB_RELATION_PATH(locator) relpathperm(locator, MAIN_FORKNUM)
#endif

#endif /* QB_BASE_COMPAT_REORDER_H */
