/*
 * origin.h
 *	  Whether a call's values may be a function's arguments, by what only a
 *	  backend knows.  workload/secrecy.h has what the text alone shows.
 */
#ifndef QB_CAPTURE_ORIGIN_H
#define QB_CAPTURE_ORIGIN_H

#include "capture/call.h"

/* Is a function, and not the client, starting or running a statement now? */
extern bool qb_origin_in_function(void);

/* is_source says that the text is a function's own, and not made by it. */
extern bool qb_origin_is_secret(const QbCall *call, const QbExemplar *exemplar,
								bool is_source);

#endif /* QB_CAPTURE_ORIGIN_H */
