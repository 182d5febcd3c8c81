/*
 * failure.h
 *	  Recording a call that has raised an error.
 */
#ifndef QB_CAPTURE_FAILURE_H
#define QB_CAPTURE_FAILURE_H

#include "capture/call.h"

/* For use while the error is on its way out of the executor. */
extern void qb_failure_record(const QbCall *call, int sqlstate);

#endif /* QB_CAPTURE_FAILURE_H */
