/*
 * registry.h
 *	  This database's optimizations and their history.
 *
 * The catalog (marks and ledger) says what exists; the journal adds the rest.
 * Anyone may load the registry.  Only the database's one worker changes it.
 */
#ifndef QB_REGISTRY_REGISTRY_H
#define QB_REGISTRY_REGISTRY_H

#include "base/multimap.h"
#include "registry/optimization.h"
#include "workload/statement.h"

typedef struct QbEvent
{
	TimestampTz at;
	int id;
	Oid relid;
	QbKind kind;
	QbState state;
	char *definition;
	char *reason;
} QbEvent;

/* Why the advisor did nothing, or no more, for a statement on a table. */
typedef struct QbNote
{
	uint64 shape;
	Oid relid;
	char *text; /* never holds constants */
} QbNote;

/*
 * A statement's lifetime counters at one time, for the watch and for charts.
 */
typedef struct QbReading
{
	TimestampTz at;
	double calls;
	double total_ms;
} QbReading;

typedef struct QbTrack
{
	QbStatementKey key;
	List *readings;			/* QbReading, oldest first, thinned to a bound */
	TimestampTz checked_at; /* when it was last replayed, or 0 */
	double checked_ms;		/* what a call took then */
	double checked_buffers;
	uint64 checked_exemplars;	/* a digest of the unusually slow ones then */
	TimestampTz plans_tried_at; /* when other plans were last sought, or 0 */
	TimestampTz advised_at;		/* 0 if it has no advice, or outdated advice */
} QbTrack;

typedef struct QbRegistry
{
	MemoryContext context; /* holds all of this; outlives transactions */
	List *optimizations;   /* QbOptimization */
	List *events;		   /* QbEvent, oldest first */
	List *notes;		   /* QbNote */
	List *tracks;		   /* QbTrack */
	TimestampTz last_cycle;

	/* Private. */
	bool may_change; /* the marks that were loaded may be out of date */
	QbMultimap *by_id;
	QbMultimap *by_table;
	struct HTAB *track_index;
	uint32 saved_tracks_hash;
	bool wrote_tracks; /* so their file ends in no torn addition */
	bool may_append;   /* the files lack only the following */
	List *unsaved_optimizations;
	List *unsaved_events;
	List *unsaved_tracks;
} QbRegistry;

/*
 * Read the journal and bring it in line with the catalog, in memory: objects
 * that it does not know are adopted, and those gone or taken over by the user
 * are closed.  Needs a transaction; allocates in a child of parent.
 */
extern QbRegistry *qb_registry_load(MemoryContext parent);

/* The same without the tracks, for a listing.  It must not be saved. */
extern QbRegistry *qb_registry_load_brief(MemoryContext parent);

/* Cut it down to what is about tables that pass.  It must not be saved. */
extern void qb_registry_keep_tables(QbRegistry *registry,
									bool (*test)(Oid relid));

/*
 * For the worker, after loading: in the current transaction, catch up with
 * what users have renamed, detached and adopted.  The caller commits and
 * saves.
 */
extern void qb_registry_repair(QbRegistry *registry);

/* Write the journal durably, trimmed to its bounds.  Needs no transaction. */
extern void qb_registry_save(QbRegistry *registry);

/*
 * Likewise, but at a cost that does not grow with the journal, and only sure
 * to write the optimizations that were recommended or had their state set, and
 * the tracks that were noted.
 */
extern void qb_registry_save_changes(QbRegistry *registry);

extern QbOptimization *qb_registry_find(const QbRegistry *registry, int id);

/* New lists of the optimizations on a table, and on a statement's tables. */
extern List *qb_registry_on_table(const QbRegistry *registry, Oid relid);
extern List *qb_registry_around(const QbRegistry *registry,
								const QbStatement *statement);

/* The record of the same change as proposal, whatever its state, or NULL. */
extern QbOptimization *qb_registry_match(const QbRegistry *registry,
										 const QbOptimization *proposal);

/*
 * Copy a proposal in as a recommendation, or refresh the advisor's figures in
 * its earlier record, which keeps its id and, if it is banned or exists, its
 * state.  So does one that was reverted, until its retry_at.  Returns the
 * registry's record.
 */
extern QbOptimization *qb_registry_recommend(QbRegistry *registry,
											 const QbOptimization *proposal);

/* Drop the record, as of a recommendation that no longer holds. */
extern void qb_registry_withdraw(QbRegistry *registry,
								 QbOptimization *optimization);

/*
 * Change the state, add the event, and in the current transaction rewrite the
 * marks and the ledger and invalidate the tables' plans.  The caller commits
 * and then saves.  Also serves to store new shields or figures.
 */
extern void qb_registry_set_state(QbRegistry *registry,
								  QbOptimization *optimization, QbState state,
								  const char *reason);

/* What the indexes in use or on trial take.  Needs a transaction. */
extern int64 qb_registry_used_bytes(const QbRegistry *registry);

/* The statement's track, added if it has none. */
extern QbTrack *qb_registry_track(QbRegistry *registry,
								  const QbStatementKey *key);

/* Have qb_registry_save_changes() write it. */
extern void qb_registry_note_track(QbRegistry *registry, QbTrack *track);

/* Drop the tracks of all but these statements (QbStatement). */
extern void qb_registry_keep_tracks(QbRegistry *registry, List *statements);

#endif /* QB_REGISTRY_REGISTRY_H */
