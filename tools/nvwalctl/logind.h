/*
 * logind.h
 *	  Whether systemd would delete a ring in /dev/shm.
 */
#ifndef NVWALCTL_LOGIND_H
#define NVWALCTL_LOGIND_H

extern bool LogoutWouldRemove(const char *ring_path);

#endif /* NVWALCTL_LOGIND_H */
