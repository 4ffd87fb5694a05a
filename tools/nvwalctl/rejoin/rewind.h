/*
 * rewind.h
 *	  Running pg_rewind so that it can be cut short and run again.
 */
#ifndef NVWALCTL_REJOIN_REWIND_H
#define NVWALCTL_REJOIN_REWIND_H

#include "tools/nvwalctl/rejoin/fork.h"

extern const char *FindPgRewind(const char *argv0);
extern void BeginRewind(const Directory *directory, const ControlFileData *control,
						const Fork *fork, XLogRecPtr slot_start);
extern bool RewindIsUnfinished(const char *data_directory);
extern void RequireSamePrimary(const char *data_directory, const Primary *primary);
extern void FinishRewind(const char *data_directory, const Primary *primary, const char *program);
extern bool StartIsBarred(const char *data_directory);
extern void AllowStart(const char *data_directory);

#endif /* NVWALCTL_REJOIN_REWIND_H */
