/*
 * copies.c
 *	  A memcpy() for LD_PRELOAD, which tells the kernel of each copy of a marked commit.
 *
 * It does so by getsid(), which PostgreSQL never calls, so that count.pl finds
 * the copies among the system calls.
 */
#define _GNU_SOURCE

#include <string.h>
#include <unistd.h>

void *
memcpy(void *restrict destination, const void *restrict source, size_t length)
{
	if (memmem(source, length, MARK, strlen(MARK)) != NULL)
		(void) getsid(0);
	return memmove(destination, source, length);
}
