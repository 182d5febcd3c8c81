/*
 * secrecy.h
 *	  Telling from its text whether a statement's values must stay in memory.
 *
 * None of this reads a catalog, so it also serves while the server starts.
 */
#ifndef QB_WORKLOAD_SECRECY_H
#define QB_WORKLOAD_SECRECY_H

#include "workload/statement.h"

/* Says whether a built-in function's name may mean another.  May be NULL. */
typedef bool (*QbOverloadTest)(const char *name);

/* Does it have any constant but NULL, or any parameter? */
extern bool qb_secrecy_has_values(const QbExemplar *exemplar);

/*
 * May one of its values reach a digest or a function that is not built in, or
 * be stored in a table?
 */
extern bool qb_secrecy_applies(const QbExemplar *exemplar,
							   QbOverloadTest is_overloaded);

/* The same for any number of statements that have no parameters. */
extern bool qb_secrecy_applies_to_script(const char *script);

/* Does the text call such a function at all, with arguments or without? */
extern bool qb_secrecy_names_function(const char *text,
									  QbOverloadTest is_overloaded);

#endif /* QB_WORKLOAD_SECRECY_H */
