/*
 * index_age.h
 *	  Telling whether an index of ours is too new for the statement's snapshot.
 */
#ifndef QB_REGISTRY_INDEX_AGE_H
#define QB_REGISTRY_INDEX_AGE_H

#include "nodes/pathnodes.h"

#include "registry/mark.h"

/*
 * Might the object be an index that lacks rows which the snapshot sees?  If
 * so, the plan is marked to be made again under a later snapshot.
 */
extern bool qb_index_age_forbids(PlannerInfo *root, const QbMark *mark);

#endif /* QB_REGISTRY_INDEX_AGE_H */
