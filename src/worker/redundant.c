/*
 * redundant.c
 *	  Noticing that the user has built an index that makes ours needless.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/relation.h"
#include "catalog/pg_am.h"
#include "catalog/pg_class.h"
#include "utils/builtins.h"
#include "utils/rel.h"

#include "base/compat.h"
#include "base/table.h"
#include "registry/key_wrapper.h"
#include "registry/mark.h"
#include "replay/sandbox.h"
#include "steer/proof.h"
#include "worker/leaves.h"
#include "worker/redundant.h"

/* The expression in this column of the index, or NULL for a plain column. */
static Node *
expression_at(Relation index, const QbIndexClauses *clauses, int position)
{
	int earlier = 0;

	if (qb_key_wrapper_column(index, position) != 0)
		return NULL;
	for (int i = 0; i < position; i++)
		earlier += index->rd_index->indkey.values[i] == 0;
	return list_nth(clauses->expressions, earlier);
}

static bool
starts_with_keys(Relation theirs, const QbIndexClauses *their_clauses,
				 Relation ours, const QbIndexClauses *our_clauses)
{
	int count = IndexRelationGetNumberOfKeyAttributes(ours);

	if (IndexRelationGetNumberOfKeyAttributes(theirs) < count)
		return false;
	for (int i = 0; i < count; i++)
	{
		if (qb_key_wrapper_column(theirs, i) !=
				qb_key_wrapper_column(ours, i) ||
			theirs->rd_opfamily[i] != ours->rd_opfamily[i] ||
			theirs->rd_indcollation[i] != ours->rd_indcollation[i] ||
			!equal(expression_at(theirs, their_clauses, i),
				   expression_at(ours, our_clauses, i)))
			return false;

		/* An index can be read backwards, but only as a whole. */
		if ((theirs->rd_indoption[i] ^ ours->rd_indoption[i]) !=
			(theirs->rd_indoption[0] ^ ours->rd_indoption[0]))
			return false;
	}
	return theirs->rd_indoption[0] == ours->rd_indoption[0] ||
		   (theirs->rd_indoption[0] ^ ours->rd_indoption[0]) ==
			   (INDOPTION_DESC | INDOPTION_NULLS_FIRST);
}

static bool
holds_column(Relation index, AttrNumber column)
{
	for (int i = 0; i < IndexRelationGetNumberOfAttributes(index); i++)
		if (qb_key_wrapper_column(index, i) == column)
			return true;
	return false;
}

/* Does the user's condition say what ours does, or what ours stands for? */
static bool
says_the_same(Node *theirs, Node *ours)
{
	const QbGuard *guard = qb_proof_parse_guard(ours);
	List *witnesses = NIL;
	List *bits = NIL;
	Node *value;
	Oid function;

	if (guard == NULL || !QB_IS_HASH_GUARD(guard))
		return equal(theirs, ours);
	if (!qb_proof_follows(guard, theirs, &witnesses))
		return false;

	/* Theirs may name only some of the values. */
	foreach_int(hash, qb_proof_hashes(theirs, &value, &function))
		bits = lappend_int(bits, hash & guard->mask);
	return list_difference_int(guard->bits, bits) == NIL;
}

/* Length guards only keep ours from overflowing, so theirs needs none. */
static bool
has_same_conditions(List *theirs, List *ours)
{
	List *matched = NIL;

	foreach_ptr(Node, our_condition, ours)
	{
		const QbGuard *guard = qb_proof_parse_guard(our_condition);
		bool found = guard != NULL && !QB_IS_HASH_GUARD(guard);

		foreach_ptr(Node, their_condition, theirs)
		{
			if (!says_the_same(their_condition, our_condition))
				continue;
			matched = list_append_unique_ptr(matched, their_condition);
			found = true;
		}
		if (!found)
			return false;
	}
	return list_length(matched) == list_length(theirs);
}

static bool
covers(Relation theirs, Relation ours)
{
	QbIndexClauses their_clauses;
	QbIndexClauses our_clauses;

	if (!theirs->rd_index->indisvalid ||
		theirs->rd_rel->relam != ours->rd_rel->relam ||
		!qb_sandbox_read_index(theirs, &their_clauses) ||
		!qb_sandbox_read_index(ours, &our_clauses) ||
		!starts_with_keys(theirs, &their_clauses, ours, &our_clauses))
		return false;
	for (int i = 0; i < IndexRelationGetNumberOfAttributes(ours); i++)
		if (!holds_column(theirs, qb_key_wrapper_column(ours, i)))
			return false;

	return has_same_conditions(their_clauses.predicate, our_clauses.predicate);
}

static char *
find_on_leaf(const QbMark *mark, bool *met_lock)
{
	Relation table = qb_leaves_open_if_free(mark->leaf);
	Relation ours =
		table ? qb_leaves_open_if_free(mark->object.objectId) : NULL;
	char *name = NULL;

	/* The relcache may not have heard yet of the commit that woke us. */
	List *indexes = ours ? qb_table_indexes(mark->leaf) : NIL;

	*met_lock |= ours == NULL;
	foreach_oid(index, indexes)
	{
		Relation theirs;

		if (qb_mark_read(RelationRelationId, index) != NULL)
			continue;
		theirs = qb_leaves_open_if_free(index);
		*met_lock |= theirs == NULL;
		if (theirs == NULL)
			continue;
		if (covers(theirs, ours))
			name = pstrdup(quote_identifier(RelationGetRelationName(theirs)));
		relation_close(theirs, AccessShareLock);
	}

	if (ours != NULL)
		relation_close(ours, AccessShareLock);
	if (table != NULL)
		relation_close(table, AccessShareLock);
	return name;
}

char *
qb_redundant_find(const QbOptimization *optimization, bool *met_lock)
{
	char *name = NULL;

	foreach_ptr(QbMark, mark, optimization->marks)
	{
		if (mark->is_overflow)
			continue;
		name = find_on_leaf(mark, met_lock);
		if (name == NULL)
			break;
	}
	return name;
}
