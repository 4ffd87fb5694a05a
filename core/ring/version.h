/*
 * version.h
 *	  The number of this release of nvwal.
 *
 * PostgreSQL's own version strings stay as they are, since other programs parse
 * them.  tools/package/make-deb takes the number from "nvwalctl --version".
 */
#ifndef NVWAL_VERSION_H
#define NVWAL_VERSION_H

#define NVWAL_VERSION "1.0"

#endif
