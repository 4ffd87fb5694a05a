/*
 * room.h
 *	  Finding out beforehand whether a backup fits.
 */
#ifndef NVWAL_ROOM_H
#define NVWAL_ROOM_H

extern void NvwalRequireRoom(const char *directory, uint64 bytes);

#endif /* NVWAL_ROOM_H */
