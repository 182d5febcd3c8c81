/*
 * finding_kind.h
 *	  What each kind of finding is given, and what the kinds share.
 */
#ifndef QB_ADVISE_FINDING_KIND_H
#define QB_ADVISE_FINDING_KIND_H

#include "advise/finding.h"
#include "base/compat.h"
#include "replay/replay.h"

/* Work counts as wasted if no more than this share of its rows is kept. */
#define QB_FEW_KEPT 0.1

/* What one plan node did, over all its loops. */
typedef struct QbPlanStep
{
	NodeTag tag;	  /* of the Plan */
	List *conditions; /* those that drop rows */
	List *inputs;	  /* QbPlanStep */
	bool is_join;
	JoinType join_type;
	Oid leaf;  /* what it scans, if it is a table scan */
	Oid relid; /* the root table that supplies most rows at or below it */
	double table_rows; /* how many those are */
	double rows;
	double dropped;
	double temp_bytes; /* written at or below it */
	int width;
} QbPlanStep;

/* An instrumented run. */
typedef struct QbTrace
{
	const QbReplay *replay;
	List *steps; /* QbPlanStep, each after its inputs */
	QbPlanStep *top;
	double ms;
} QbTrace;

/* NULL if it cannot be run, or is not done in time. */
extern QbTrace *qb_trace_run(const QbReplay *replay);
extern double qb_trace_timeout_ms(const QbReplay *replay);

/* Does its plan leave hope that a run would end within that time? */
extern bool qb_trace_may_finish(const QbReplay *replay);

/* The trace's statement with other text, or one more setting.  Any is NULL. */
extern QbReplay *qb_trace_variant(const QbTrace *trace, const char *sql,
								  const char *setting, const char *value);

/* The input that supplies the most rows, or NULL. */
extern QbPlanStep *qb_trace_largest_input(const QbPlanStep *step);

/* Findings with all of the statement's time at stake. */
extern QbFinding *qb_finding_on_statement(const QbStatement *statement,
										  Oid relid);
extern QbFinding *qb_finding_on_trace(const QbTrace *trace, Oid relid);

/* Does it recur?  And what do its calls take, at their present speed? */
extern bool qb_finding_is_hot(const QbStatement *statement);
extern double qb_finding_statement_ms(const QbStatement *statement);

extern const char *qb_finding_column_name(Oid relid, AttrNumber attnum);
extern void qb_finding_list_add(StringInfo list, const char *item);
extern char *qb_finding_size(double bytes);

/* The kinds.  These return lists of QbFinding, */
extern List *qb_find_partition_keys(List *statements);
extern List *qb_find_shard_keys(List *statements);
extern List *qb_find_not_pushed_down(List *statements);
extern List *qb_find_unused_data(List *statements,
								 bool (*used_elsewhere)(Oid index));

/* and these one, or NULL. */
extern QbFinding *qb_find_missed_pruning(const QbTrace *trace, List *others);
extern QbFinding *qb_find_late_filter(const QbTrace *trace, List *others);
extern QbFinding *qb_find_missing_extension(const QbTrace *trace,
											List *others);
extern QbFinding *qb_find_or_across_tables(const QbTrace *trace, List *others);
extern QbFinding *qb_find_big_join(const QbTrace *trace, List *others);
extern QbFinding *qb_find_rollup(const QbTrace *trace, List *others);
extern QbFinding *qb_find_early_aggregate(const QbTrace *trace, List *others);
extern QbFinding *qb_find_wide_read(const QbTrace *trace, List *others);
extern QbFinding *qb_find_spill(const QbTrace *trace, List *others);

#endif /* QB_ADVISE_FINDING_KIND_H */
