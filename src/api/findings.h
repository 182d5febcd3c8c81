/*
 * findings.h
 *	  The findings that the caller may see.
 */
#ifndef QB_API_FINDINGS_H
#define QB_API_FINDINGS_H

#include "advise/finding.h"
#include "api/readable.h"

/* QbFinding, most time at stake first. */
extern List *qb_findings_readable(const QbReadable *readable);

#endif /* QB_API_FINDINGS_H */
