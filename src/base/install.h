/*
 * install.h
 *	  Whether the extension is preloaded, created and up to date.
 */
#ifndef QB_BASE_INSTALL_H
#define QB_BASE_INSTALL_H

/* Also the name of our schema and of our folder in the data directory. */
#define QB_EXTENSION_NAME "query_booster"

/* The default_version in query_booster.control. */
#define QB_VERSION "0.2"

/* The SQL objects of this version work too, until they are updated. */
#define QB_PREVIOUS_VERSION "0.1"

extern void qb_install_init(void);
extern bool qb_install_preloaded(void);

/* Is the extension created in this database?  Cached; needs a transaction. */
extern bool qb_install_created(void);

/* What that last returned.  Reads no catalog. */
extern bool qb_install_was_created(void);

/*
 * The first call of every SQL function: raises, saying what to do, unless the
 * library is preloaded and the installed SQL version is the library's.
 */
extern void qb_install_require(void);

#endif /* QB_BASE_INSTALL_H */
