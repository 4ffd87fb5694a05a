/*
 * hostfile.h
 *	  Ring settings that stay with the host, in the file named by --nvwal-settings.
 */
#ifndef NVWAL_HOSTFILE_H
#define NVWAL_HOSTFILE_H

extern char *HostSetting(const char *postgres, const char *file, const char *name);
extern void DeferToHostFile(const char *data_directory);

#endif /* NVWAL_HOSTFILE_H */
