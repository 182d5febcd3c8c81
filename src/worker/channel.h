/*
 * channel.h
 *	  The line between a person's call and the worker that carries it out.
 *
 * The caller's settings go one way, and protocol messages come back.
 */
#ifndef QB_WORKER_CHANNEL_H
#define QB_WORKER_CHANNEL_H

#include "storage/dsm.h"
#include "storage/shm_mq.h"

/* Besides errors and notices: a QbProgress, and the job's success. */
#define QB_MESSAGE_PROGRESS 'p'
#define QB_MESSAGE_DONE 'z'

/* For the caller.  The queue goes with the segment. */
extern dsm_segment *qb_channel_create(shm_mq_handle **queue);

/* For the worker: send all messages there.  False if the caller has left. */
extern bool qb_channel_attach(dsm_handle handle);

/* Take on the caller's values of the query_booster.* settings. */
extern void qb_channel_apply_settings(void);

#endif /* QB_WORKER_CHANNEL_H */
