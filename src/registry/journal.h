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

/*
 * While no worker runs: let edit change the records and events of a database's
 * journal, and write it again if that returns true.  Reads no catalog.
 */
extern void qb_journal_edit(Oid database, bool (*edit)(QbRegistry *journal));

/* Replace the files, keeping only these of the optimizations. */
extern void qb_journal_write(QbRegistry *registry, List *optimizations);

/* Add what is unsaved.  Returns false if they have to be replaced instead. */
extern bool qb_journal_append(QbRegistry *registry);

/* Count the optimization as unsaved. */
extern void qb_journal_note_change(QbRegistry *registry,
								   QbOptimization *optimization);

/* Change the state and the reason in memory, and add the event. */
extern void qb_journal_record(QbRegistry *registry,
							  QbOptimization *optimization, QbState state,
							  const char *reason);

#endif /* QB_REGISTRY_JOURNAL_H */
