/*
 * install.h
 *	  Whether the extension is preloaded, created and up to date.
 */
#ifndef QB_BASE_INSTALL_H
#define QB_BASE_INSTALL_H

extern void qb_install_init(void);
extern bool qb_install_preloaded(void);

/* Is the extension created in this database?  Cached; needs a transaction. */
extern bool qb_install_created(void);

/*
 * The first call of every SQL function: raises, saying what to do, unless the
 * library is preloaded and the installed SQL version is the library's.
 */
extern void qb_install_require(void);

#endif /* QB_BASE_INSTALL_H */
