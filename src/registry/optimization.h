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

#define QB_KIND_COUNT (QB_KIND_PLAN + 1)
#define QB_STATE_COUNT (QB_STATE_KEPT + 1)

/* Is it carried out by indexes or statistics objects, which bear marks? */
#define QB_KIND_HAS_OBJECTS(kind)                                             \
	(QB_KIND_IS_INDEX(kind) || (kind) == QB_KIND_STATISTICS)

#define QB_MAX_ID 999999999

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
	 * Empty if it was lost with the journal, which a ban's can be.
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

	/*
	 * From measurement: per call, summed over the statements that it serves.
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

	/* Kept by the registry. */
	uint64 signature;  /* says which change it is without giving constants */
	int marked_id;	   /* a clashing id that its marks still carry, or 0 */
	uint64 table_hash; /* of the table when the definition last held */
	Oid sample_object; /* tells a takeover from a drop */
	List *marks;	   /* QbMark, as of loading */
} QbOptimization;

/* A recommendation, with its id filled in.  Needs a transaction. */
extern QbOptimization *qb_optimization_create(Oid relid, QbKind kind,
											  const char *definition,
											  uint64 plan_shape);

/* A hash of the kind, the definition and a plan's shape. */
extern uint64 qb_optimization_signature(const QbOptimization *optimization);

/* The id for a signature on this table.  If it is taken, try the next. */
extern int qb_optimization_id(Oid relid, uint64 signature);
extern int qb_optimization_next_id(int id);

/* A hash that is the same on every server.  Chain calls through seed. */
extern uint64 qb_optimization_hash(uint64 seed, const char *string);

/*
 * What a person would run to get the same by hand, or NULL if the table or the
 * definition is gone.
 */
extern char *qb_optimization_ddl(const QbOptimization *optimization);

extern const char *qb_optimization_kind_name(QbKind kind);
extern const char *qb_optimization_state_name(QbState state);

extern bool qb_shapes_contain(const QbShapes *shapes, uint64 shape);
extern void qb_shapes_add(QbShapes *shapes, uint64 shape);
extern QbShapes qb_shapes_copy(const QbShapes *shapes);

#endif /* QB_REGISTRY_OPTIMIZATION_H */
