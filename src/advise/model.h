/*
 * model.h
 *	  The advisor's picture of a few related tables and their statements.
 *
 * It lives in one memory context, for as long as the tables are locked.
 * Expressions in it use varno 1 and the root table's attribute numbers.
 * For the fingerprints, see fingerprint.h.
 */
#ifndef QB_ADVISE_MODEL_H
#define QB_ADVISE_MODEL_H

#include "registry/registry.h"
#include "replay/replay.h"

typedef struct QbMemo QbMemo;
typedef struct QbTable QbTable;
typedef struct QbCandidate QbCandidate;

/* A column or expression of a table.  Equal ones are the same struct. */
typedef struct QbKey
{
	QbTable *table;
	Node *expression;
	Oid type;
	AttrNumber attnum;	/* 0 for an expression */
	Bitmapset *columns; /* those that it reads */
	Oid btree_opclass;	/* the type's default, if any */
	bool is_safe;		/* may be indexed */
	bool is_bounded;
	uint64 fingerprint;
	char *sql;				 /* filled on first use */
	struct QbValues *values; /* likewise; see sample.h */
	double distinct;		 /* likewise */
	List *gaps;				 /* likewise; see scatter.c */
} QbKey;

/* A key as an index or an ORDER BY has it. */
typedef struct QbColumn
{
	QbKey *key;
	Oid opclass;
	Oid collation;
	bool descending;
	bool nulls_first;
} QbColumn;

typedef enum QbUse
{
	QB_USE_POINT,
	QB_USE_LIST, /* one of several values */
	QB_USE_RANGE,
	QB_USE_PREFIX,
	QB_USE_JOIN,
	QB_USE_OPERATOR, /* not for a btree, but perhaps for GIN */
	QB_USE_NONE
} QbUse;

typedef struct QbCondition
{
	QbUse use;
	QbColumn *column; /* NULL with QB_USE_NONE */
	Oid operator_oid; /* with the column on its left, or InvalidOid */
	Node *clause;	  /* NULL for a join */
	double selectivity;

	/* If it is the same in every call, the form that a predicate may have. */
	Node *fixed;
} QbCondition;

/* One table in one statement, as the planner understands it. */
typedef struct QbAccess
{
	QbTable *table;
	List *conditions;	 /* QbCondition, all of which must hold */
	List *alternatives;	 /* for each arm of an OR, a list of QbCondition */
	List *order;		 /* QbColumn: the order in which rows are wanted */
	Bitmapset *returned; /* columns needed above the scan */
	bool needs_heap;	 /* no index can cover it */
	double rows;		 /* that its own conditions keep */

	/* A key whose values asked for have so many times the rows estimated. */
	QbKey *popular_key;
	double popularity;
} QbAccess;

typedef struct QbQuery
{
	const QbStatement *statement;
	List *replays;		/* QbReplay, one for each exemplar that plans */
	List *accesses;		/* QbAccess */
	bool is_actionable; /* candidates are made for it */
	List *relevant;		/* QbCandidate that could change its plan */
	List *costings;		/* QbCosting, for each choice tried */
	uint64 fingerprint; /* 0 unless its costings go in the memo */

	/* The state of the search; see choose.c. */
	double weight;
	double overhead; /* what a call costs whatever its plan */
	double ms_per_cost;
	double start_cost;
	const struct QbCosting *costing;
	const char *declined; /* why the best idea for it was turned down */
	double declined_gain;
} QbQuery;

typedef struct QbLeaf
{
	Oid relid;
	QbTable *table;
	AttrNumber *attnums; /* its own, by the root's attribute number */
	Oid file;
	Oid tablespace;
	List *index_oids;
	BlockNumber pages;
	double visible_share;
	bool is_orderable;
} QbLeaf;

struct QbTable
{
	Oid relid;
	TupleDesc descriptor;
	bool has_row_security;
	bool may_change;
	List *leaves; /* QbLeaf */
	QbLeaf *largest_leaf;
	double pages;
	double rows; /* the planner's estimate */
	List *keys;
	Bitmapset *columns_read;
	List *queries;		   /* QbQuery */
	List *writes;		   /* QbWrite, of statements that recur */
	List *records;		   /* QbOptimization, in any state */
	List *indexes;		   /* QbCandidate: those that exist and are in use */
	List *candidates;	   /* QbCandidate, with our own existing indexes */
	QbCandidate *ordering; /* the one being supposed, if any */
	struct QbSample *sample;
	QbMemo *memo; /* may be NULL */
	uint64 fingerprint;
};

/* An index or ordering, proposed or existing. */
struct QbCandidate
{
	QbTable *table;
	const struct QbMethod *method;
	List *columns;		   /* QbColumn */
	List *included;		   /* QbKey */
	List *predicate;	   /* conditions, not counting the guards */
	List *guards;		   /* see fit.h */
	QbCandidate *overflow; /* holds the rows that the guards turn away */
	bool is_covering;
	bool is_merge;		 /* made from others during the search */
	int pages_per_range; /* for BRIN */
	bool needs_ordering; /* likewise: the present order does not suit it */

	double bytes;
	double row_share; /* of the table's rows, those that it holds */
	double entries_per_row;
	double write_ms; /* see upkeep.h */
	bool ends_hot_updates;

	uint64 fingerprint;
	Oid fake_oid;
	List *origins;	 /* QbQuery that suggested it */
	List *queries;	 /* QbQuery to which it is relevant */
	int existing_id; /* of our optimization, if that is what this is */
	bool is_chosen;
};

typedef struct QbModel
{
	const QbRegistry *registry;
	QbMemo *memo; /* may be NULL */
	uint64 settings_fingerprint;
	bool (*orderable)(Oid leaf);
	List *tables;
	List *queries;
	List *candidates; /* of all tables, in order of their fake OIDs */
	HTAB *leaves;	  /* QbLeaf, by OID */
} QbModel;

extern QbModel *qb_model_create(const QbRegistry *registry, QbMemo *memo,
								bool (*orderable)(Oid leaf));

/* The table that relid is or is part of, added if it is new. */
extern QbTable *qb_model_table(QbModel *model, Oid relid);
extern QbLeaf *qb_model_find_leaf(const QbModel *model, Oid relid);

extern QbKey *qb_model_key(QbTable *table, Node *expression);
extern QbKey *qb_model_column_key(QbTable *table, AttrNumber attnum);

/* The key, ascending, under its own collation and default operator class. */
extern QbColumn *qb_model_column(QbKey *key);

/* Copy an expression on the table, or on one of its partitions, into ours. */
extern Node *qb_model_import(const QbTable *table, Oid relid,
							 Node *expression);

/* The reverse, for a leaf that the planner knows as varno. */
extern Node *qb_model_export(const QbLeaf *leaf, Index varno,
							 Node *expression);

/* The columns that an expression reads; 0 stands for any that is not plain. */
extern Bitmapset *qb_model_columns_of(Node *expression);

#endif /* QB_ADVISE_MODEL_H */
