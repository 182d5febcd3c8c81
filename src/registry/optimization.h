/*
 * optimization.h
 *	  One change to a table's layout or a statement's plan, and its state.
 */
#ifndef QB_REGISTRY_OPTIMIZATION_H
#define QB_REGISTRY_OPTIMIZATION_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"

typedef enum QbKind
{
	QB_KIND_BTREE,
	QB_KIND_COVERING,
	QB_KIND_PARTIAL,
	QB_KIND_EXPRESSION,
	QB_KIND_HASH,
	QB_KIND_BRIN,
	QB_KIND_GIN,
	QB_KIND_ORDERING,
	QB_KIND_STATISTICS,
	QB_KIND_PLAN
} QbKind;

#define QB_KIND_IS_INDEX(kind) ((kind) < QB_KIND_ORDERING)

typedef enum QbState
{
	QB_STATE_RECOMMENDED,
	QB_STATE_BUILDING,
	QB_STATE_TRIAL,
	QB_STATE_ACTIVE,
	QB_STATE_EXPIRED,
	QB_STATE_SUPERSEDED,
	QB_STATE_BANNED,
	QB_STATE_REVERTED,
	QB_STATE_KEPT /* handed over to the user */
} QbState;

/* A set of statement shapes. */
typedef struct QbShapes
{
	int count;
	uint64 *items;
} QbShapes;

typedef struct QbOptimization
{
	int id;	   /* positive; a hash of the table's name and the definition */
	Oid relid; /* a root: every leaf gets an object of its own */
	QbKind kind;
	QbState state;

	/*
	 * SQL that is valid under search_path = pg_catalog:
	 *	index		USING btree (a, b DESC) INCLUDE (c) WHERE ...
	 *	ordering	(a, b)
	 *	statistics	ON a, b
	 *	plan		enable_nestloop=off,jit=off for the one shape it serves
	 */
	char *definition;

	/* A second index, on the rows too long for a length-guarded first. */
	char *overflow_definition;

	char *reason;	  /* why it is in this state; never holds constants */
	QbShapes serves;  /* statements that gain from it */
	QbShapes shields; /* statements planned without it */
	List *replaces;	  /* ids of optimizations that it makes needless */

	/* From the advisor. */
	double estimated_speedup;
	int64 estimated_bytes;
	double estimated_build_ms;
	double wasted_ms; /* time that it would have saved so far */
	double write_ms;  /* time that it would have cost writes meanwhile */

	/* From measurement: per call, summed over the statements that it serves.
	 */
	double before_ms;
	double after_ms;
	double saved_ms;   /* in all calls since it was published */
	char *plan_before; /* plan outlines, without constants */
	char *plan_after;

	TimestampTz state_since;
	TimestampTz last_used;
	TimestampTz last_measured;
	int64 scans_seen; /* the server's count of its scans at last_used */
	int keep_for_s;	  /* unused this long it expires; 0 means expire_after */
	int failed_attempts;
	TimestampTz retry_at;
	bool by_person; /* a person applied, reverted or banned it */
} QbOptimization;

/* A recommendation, with its id filled in.  Needs a transaction. */
extern QbOptimization *qb_optimization_create(Oid relid, QbKind kind,
											  const char *definition,
											  uint64 plan_shape);

/* What a person would run to get the same by hand. */
extern char *qb_optimization_ddl(const QbOptimization *optimization);

extern const char *qb_optimization_kind_name(QbKind kind);
extern const char *qb_optimization_state_name(QbState state);

extern bool qb_shapes_contain(const QbShapes *shapes, uint64 shape);
extern void qb_shapes_add(QbShapes *shapes, uint64 shape);

#endif /* QB_REGISTRY_OPTIMIZATION_H */
