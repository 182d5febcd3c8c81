/*
 * interrupt.h
 *	  The worker's side of being cancelled.
 */
#ifndef QB_WORKER_INTERRUPT_H
#define QB_WORKER_INTERRUPT_H

#include "worker/slot.h"

/* Call while signals are still blocked. */
extern void qb_interrupt_install_handler(void);

/* From now on, and until called with NULL, heed the slot's interruptions. */
extern void qb_interrupt_listen(QbSlot *slot);

#endif /* QB_WORKER_INTERRUPT_H */
