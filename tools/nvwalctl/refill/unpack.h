/*
 * unpack.h
 *	  Reading a segment's file, which may be compressed.
 */
#ifndef REFILL_UNPACK_H
#define REFILL_UNPACK_H

extern ssize_t UnpackFile(const char *path, char *buffer, size_t size);

#endif /* REFILL_UNPACK_H */
