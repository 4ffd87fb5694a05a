/*
 * slots.h
 *	  The standby's slot on the primary, and the slots that it had itself.
 */
#ifndef NVWALCTL_REJOIN_SLOTS_H
#define NVWALCTL_REJOIN_SLOTS_H

#include "tools/nvwalctl/rejoin/standby.h"

extern void RequireUsableSlot(const Primary *primary, const Standby *standby);
extern XLogRecPtr ReserveSlot(const Primary *primary, const Standby *standby);
extern SimpleStringList OwnSlots(const Directory *directory);
extern void DropOwnSlots(const Directory *directory, const SimpleStringList *slots);

#endif /* NVWALCTL_REJOIN_SLOTS_H */
