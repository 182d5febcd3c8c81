/*
 * planning.h
 *	  The planning of one statement, which for a cursor may take several runs.
 */
#ifndef QB_STEER_PLANNING_H
#define QB_STEER_PLANNING_H

#include "optimizer/planner.h"

#include "steer/plan_settings.h"

/* How much of ours one run of the planner may use. */
typedef enum QbReach
{
	QB_REACH_ALL,
	QB_REACH_PLAIN_SCANS, /* neither bitmap nor index-only scans */
	QB_REACH_NOTHING,
	QB_REACH_FORMER_ORDER /* nothing, and as if we had moved no rows */
} QbReach;

#define QB_REACHES_OURS(planning) ((planning)->reach < QB_REACH_NOTHING)

typedef struct QbPlanning
{
	/* Plannings nest when one evaluates a function. */
	struct QbPlanning *outer;

	planner_hook_type planner; /* the next in the chain */
	const char *source;		   /* may be NULL */
	int location;
	int length;
	int options;
	ParamListInfo params;
	bool may_be_cached; /* as a generic plan, if it has parameters */
	bool only_rewinds;	/* if a cursor, it asks no more of its plan */
	const char *rule;	/* its settings, or NULL */
	int rule_id;

	/* For the hooks to read.  At the end, those of the plan that was taken. */
	bool is_cursor;
	int runs;
	QbReach reach;
	QbPlanSettings settings;

	/* For the hooks to fill in. */
	uint64 shape;	   /* 0 until it is needed */
	List *shields;	   /* ids of the optimizations that shields kept out */
	bool is_steered;   /* something of ours was on offer */
	bool is_reordered; /* a cursor reads a table whose rows we moved */
} QbPlanning;

/* The query is scribbled on. */
extern PlannedStmt *qb_planning_run(QbPlanning *planning, Query *query);

#endif /* QB_STEER_PLANNING_H */
