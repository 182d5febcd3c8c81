/*
 * capture.h
 *	  The hooks that record users' statements.
 */
#ifndef QB_CAPTURE_CAPTURE_H
#define QB_CAPTURE_CAPTURE_H

/* Set while this process runs statements of our own, which do not count. */
extern bool qb_capture_suspended;

extern void qb_capture_init(void);

#endif /* QB_CAPTURE_CAPTURE_H */
