/*
 * finding_file.c
 *	  The file in which the worker leaves its findings.
 */
#include "postgres.h"

#include "libpq/pqformat.h"
#include "miscadmin.h"

#include "advise/finding.h"
#include "base/compat.h"
#include "base/settings.h"
#include "base/statefile.h"
#include "workload/secrecy.h"

#define FILE_VERSION 1

static char *
file_name(Oid database)
{
	return psprintf("%u.findings", database);
}

static bool
holds_secret(const QbFinding *finding)
{
	return finding->sql_has_constants && finding->sql != NULL &&
		   qb_secrecy_applies_to_script(finding->sql);
}

static void
put_finding(StringInfo file, const QbFinding *finding)
{
	bool withhold = finding->sql_has_constants &&
					(finding->keep_private || !qb_save_constants);

	qb_statefile_put_string(file, finding->kind);
	pq_sendint32(file, finding->relid);
	pq_sendint32(file, finding->index);
	qb_statefile_put_string(file, finding->evidence);
	qb_statefile_put_string(file, finding->advice);
	qb_statefile_put_string(file, withhold ? NULL : finding->sql);
	pq_sendbyte(file, finding->sql_has_constants);
	pq_sendfloat8(file, finding->ms_at_stake);
}

static QbFinding *
get_finding(StringInfo file)
{
	QbFinding *finding = palloc0(sizeof(QbFinding));

	finding->kind = qb_statefile_get_string(file);
	finding->relid = pq_getmsgint(file, 4);
	finding->index = pq_getmsgint(file, 4);
	finding->evidence = qb_statefile_get_string(file);
	finding->advice = qb_statefile_get_string(file);
	finding->sql = qb_statefile_get_string(file);
	finding->sql_has_constants = pq_getmsgbyte(file) != 0;
	finding->ms_at_stake = pq_getmsgfloat8(file);
	return finding;
}

static bool
write_reviews(Oid database, List *reviews)
{
	StringInfoData file;

	initStringInfo(&file);
	foreach_ptr(QbReview, review, reviews)
	{
		pq_sendint32(&file, review->key.role);
		pq_sendint64(&file, review->key.shape);
		pq_sendint64(&file, review->key.context);
		pq_sendint64(&file, review->reviewed_at);
		pq_sendfloat8(&file, review->recent_ms);
		pq_sendint32(&file, list_length(review->findings));
		foreach_ptr(QbFinding, finding, review->findings)
			put_finding(&file, finding);
	}
	return qb_statefile_write(file_name(database), FILE_VERSION, &file, LOG);
}

static List *
read_reviews(Oid database)
{
	StringInfo file = qb_statefile_read(file_name(database), FILE_VERSION);
	List *reviews = NIL;

	while (file != NULL && file->cursor < file->len)
	{
		QbReview *review = palloc0(sizeof(QbReview));

		review->key.role = pq_getmsgint(file, 4);
		review->key.shape = pq_getmsgint64(file);
		review->key.context = pq_getmsgint64(file);
		review->reviewed_at = pq_getmsgint64(file);
		review->recent_ms = pq_getmsgfloat8(file);
		for (uint32 left = pq_getmsgint(file, 4); left > 0; left--)
			review->findings = lappend(review->findings, get_finding(file));
		reviews = lappend(reviews, review);
	}
	return reviews;
}

void
qb_findings_save(List *reviews)
{
	(void) write_reviews(MyDatabaseId, reviews);
}

List *
qb_findings_load(void)
{
	return read_reviews(MyDatabaseId);
}

void
qb_findings_forget(void)
{
	qb_statefile_remove(file_name(MyDatabaseId));
}

void
qb_findings_scrub(Oid database)
{
	List *reviews = read_reviews(database);
	bool found = false;

	foreach_ptr(QbReview, review, reviews)
		foreach_ptr(QbFinding, finding, review->findings)
		{
			finding->keep_private = holds_secret(finding);
			found |= finding->keep_private;
		}
	if (found && !write_reviews(database, reviews))
		qb_statefile_remove(file_name(database));
	qb_statefile_remove_copies(file_name(database));
}

QbReview *
qb_findings_review_of(List *reviews, const QbStatementKey *key)
{
	foreach_ptr(QbReview, review, reviews)
		if (review->key.shape == key->shape && review->key.role == key->role &&
			review->key.context == key->context)
			return review;
	return NULL;
}
