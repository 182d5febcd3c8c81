/*
 * folding.c
 *	  Where pg_trgm and a collation may disagree about case.
 *
 * They agree throughout if both use one locale of the C library.  Otherwise
 * only ASCII is trusted: ICU, for one, folds a sigma by its place in the word,
 * and a pattern's words end where the text's need not.  Within ASCII, two
 * letters take care, being all that any other character is folded to:
 *
 * - k, which the Kelvin sign becomes;
 * - i, which a dotted capital I becomes, with or without a combining dot, and
 *	 which in Turkish and Azeri is not the small form of I.
 */
#include "postgres.h"

#include <ctype.h>
#include <wctype.h>

#include "access/htup_details.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_database.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/formatting.h"
#include "utils/syscache.h"

#include "base/compat.h"
#include "steer/folding.h"

#define KELVIN_SIGN 0x212A

/* An escape goes with its character, so that none is left before a %. */
#define NOT_ASCII "\\\\.|[^\\x01-\\x7f]"
#define ANY_I "|[Ii]"
#define ANY_K "|[Kk]"

/* Before a plain character, an i is not one that comes with a dot. */
#define LAST_I "|[Ii](?=[%_\\\\]|[^\\x01-\\x7f])"

typedef struct Locale
{
	char provider;
	const char *ctype; /* the C library's; empty if it has none */
} Locale;

static Locale
read_locale(Oid collation)
{
	bool is_default = collation == DEFAULT_COLLATION_OID;
	int cache = is_default ? DATABASEOID : COLLOID;
	HeapTuple tuple = SearchSysCache1(
		cache, ObjectIdGetDatum(is_default ? MyDatabaseId : collation));
	Locale locale;
	Datum ctype;
	bool is_null;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for collation %u", collation);
	if (is_default)
		locale.provider =
			((Form_pg_database) GETSTRUCT(tuple))->datlocprovider;
	else
		locale.provider = ((Form_pg_collation) GETSTRUCT(tuple))->collprovider;
	ctype = SysCacheGetAttr(cache, tuple,
							is_default ? Anum_pg_database_datctype
									   : Anum_pg_collation_collctype,
							&is_null);
	locale.ctype = is_null ? "" : TextDatumGetCString(ctype);
	ReleaseSysCache(tuple);
	return locale;
}

static bool
is_c(const char *ctype)
{
	return strcmp(ctype, "C") == 0 || strcmp(ctype, "POSIX") == 0;
}

bool
qb_folding_is_by_libc(void)
{
	return !QB_TRIGRAMS_FOLD_BY_COLLATION ||
		   read_locale(DEFAULT_COLLATION_OID).provider == COLLPROVIDER_LIBC;
}

static bool
folds_capital_i(Oid collation)
{
	return strcmp(str_tolower("I", 1, collation), "i") == 0;
}

/* The process's own LC_CTYPE is the database's. */
static bool
trigrams_fold_capital_i(void)
{
	return tolower('I') == 'i' && towlower(L'I') == L'i' &&
		   (qb_folding_is_by_libc() || folds_capital_i(DEFAULT_COLLATION_OID));
}

static bool
trigrams_fold_kelvin_sign(void)
{
	return GetDatabaseEncoding() == PG_UTF8 &&
		   !is_c(read_locale(DEFAULT_COLLATION_OID).ctype) &&
		   iswalpha(KELVIN_SIGN) && towlower(KELVIN_SIGN) == L'k' &&
		   (qb_folding_is_by_libc() ||
			strcmp(str_tolower("\xE2\x84\xAA", 3, DEFAULT_COLLATION_OID),
				   "k") == 0);
}

bool
qb_folding_agrees_on_ascii(Oid collation)
{
	return trigrams_fold_capital_i() && folds_capital_i(collation);
}

/* Is whatever the collation takes for equal, ignoring case, so to pg_trgm? */
static bool
agrees_throughout(Oid collation)
{
	Locale locale = read_locale(collation);

	return qb_folding_is_by_libc() && qb_folding_agrees_on_ascii(collation) &&
		   locale.provider == COLLPROVIDER_LIBC &&
		   (is_c(locale.ctype) ||
			strcmp(locale.ctype, read_locale(DEFAULT_COLLATION_OID).ctype) ==
				0);
}

/* ICU leaves a dot after the i; the others fold a character to one. */
static bool
keeps_dot_of_capital_i(Oid collation)
{
	return read_locale(collation).provider == COLLPROVIDER_ICU;
}

const char *
qb_folding_doubts(Oid collation, bool ignores_case)
{
	bool trusts_some_i = qb_folding_agrees_on_ascii(collation) &&
						 (!ignores_case || keeps_dot_of_capital_i(collation));

	if (ignores_case ? agrees_throughout(collation) : qb_folding_is_by_libc())
		return NULL;
	return psprintf(NOT_ASCII "%s%s", trusts_some_i ? LAST_I : ANY_I,
					!ignores_case || trigrams_fold_kelvin_sign() ? "" : ANY_K);
}
