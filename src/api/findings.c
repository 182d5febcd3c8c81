/*
 * findings.c
 *	  The SQL function findings().
 */
#include "postgres.h"

#include "utils/lsyscache.h"

#include "api/constants.h"
#include "api/findings.h"
#include "api/listing.h"
#include "base/compat.h"
#include "base/settings.h"

PG_FUNCTION_INFO_V1(qb_findings);

static int
by_stake(const ListCell *a, const ListCell *b)
{
	const QbFinding *left = lfirst(a);
	const QbFinding *right = lfirst(b);

	if (left->ms_at_stake != right->ms_at_stake)
		return left->ms_at_stake > right->ms_at_stake ? -1 : 1;
	return strcmp(left->evidence, right->evidence);
}

static List *
add_stored(List *findings, List *reviews, const QbStatement *statement)
{
	static const QbStatementKey tables = {0};
	const QbReview *review =
		qb_findings_review_of(reviews, statement ? &statement->key : &tables);

	if (review == NULL)
		return findings;
	foreach_ptr(QbFinding, finding, review->findings)
		finding->statement = statement;
	return list_concat(findings, review->findings);
}

static bool
is_gone(Oid relid)
{
	return OidIsValid(relid) && get_rel_relkind(relid) == '\0';
}

static bool
shows_constants(const QbFinding *finding)
{
	return finding->statement != NULL && !finding->statement->keep_private &&
		   qb_constants_may_see(finding->statement);
}

List *
qb_findings_readable(const QbReadable *readable)
{
	List *reviews = qb_findings_load();
	List *all = add_stored(qb_findings_from_counts(readable->statements),
						   reviews, NULL);
	List *visible = NIL;

	foreach_ptr(QbStatement, statement, readable->statements)
		all = add_stored(all, reviews, statement);

	foreach_ptr(QbFinding, finding, all)
	{
		if (is_gone(finding->relid) || is_gone(finding->index) ||
			(OidIsValid(finding->relid) &&
			 qb_settings_excludes(finding->relid)))
			continue;

		if (finding->sql_has_constants && !shows_constants(finding))
			finding->sql = NULL;
		if (finding->statement != NULL ||
			qb_listing_may_see_table(finding->relid))
			visible = lappend(visible, finding);
	}
	list_sort(visible, by_stake);
	return visible;
}

Datum
qb_findings(PG_FUNCTION_ARGS)
{
	List *findings = qb_findings_readable(qb_readable_load(false));
	QbListing listing;

	qb_listing_begin(&listing, fcinfo);
	foreach_ptr(QbFinding, finding, findings)
	{
		qb_listing_add_text(&listing, finding->kind);
		qb_listing_add_or_null(&listing, ObjectIdGetDatum(finding->relid),
							   OidIsValid(finding->relid));
		qb_listing_add_text(
			&listing, finding->statement ? finding->statement->query : NULL);
		qb_listing_add_text(&listing, finding->evidence);
		qb_listing_add_text(&listing, qb_finding_suggestion(finding));
		qb_listing_add(&listing, Float8GetDatum(finding->ms_at_stake));
		qb_listing_end_row(&listing);
	}
	return (Datum) 0;
}
