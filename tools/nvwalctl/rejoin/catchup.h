/*
 * catchup.h
 *	  The WAL that a standby must replay before its slot's begins.
 */
#ifndef NVWALCTL_REJOIN_CATCHUP_H
#define NVWALCTL_REJOIN_CATCHUP_H

#include "tools/nvwalctl/rejoin/fork.h"

extern void RequireWalToCatchUp(const Directory *directory, const Fork *fork);
extern void WarnOfUnarchivedWal(const Directory *directory, const Fork *fork);
extern void SecureWalToCatchUp(const Directory *directory, const Fork *fork, XLogRecPtr slot_start,
							   const char *folder);
extern void AdoptPrimaryHistory(const Directory *directory, const Fork *fork);
extern bool SaveOwnSegment(const Directory *directory, const Fork *fork, XLogSegNo segno,
						   const char *path);

#endif /* NVWALCTL_REJOIN_CATCHUP_H */
