/*
 * steps.h
 *	  Small steps on files and folders.  Each returns only if it has worked.
 */
#ifndef NVWALCTL_STEPS_H
#define NVWALCTL_STEPS_H

#include "fe_utils/simple_list.h"

pg_noreturn extern void Decline(const char *message, const char *detail, const char *hint);
extern void Must(bool worked, const char *action, const char *path);

extern char *PathIn(const char *folder, const char *name);
extern bool PathExists(const char *path);
extern SimpleStringList NamesIn(const char *folder);
extern char *TextOfFile(const char *path);
extern void PutFile(const char *path, const void *data, size_t length);
extern void PutFolder(const char *path);
extern void RemovePath(const char *path);
extern void SyncFolder(const char *path);

#endif /* NVWALCTL_STEPS_H */
