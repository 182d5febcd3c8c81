/*
 * journal.h
 *	  The registry's two files: the journal, and the statements' tracks.
 */
#ifndef QB_REGISTRY_JOURNAL_H
#define QB_REGISTRY_JOURNAL_H

#include "registry/registry.h"

/* Fill an empty registry, in the current memory context. */
extern void qb_journal_read(QbRegistry *registry);
extern void qb_journal_read_tracks(QbRegistry *registry);

extern void qb_journal_write(QbRegistry *registry);

/* Change the state and the reason in memory, and add the event. */
extern void qb_journal_record(QbRegistry *registry,
							  QbOptimization *optimization, QbState state,
							  const char *reason);

#endif /* QB_REGISTRY_JOURNAL_H */
