/*
 * place.h
 *	  Where in a data directory a ring may lie.
 */
#ifndef NVWAL_PLACE_H
#define NVWAL_PLACE_H

#include "core/ring/error.h"

extern bool NvwalCheckPlace(const char *ring_path, const char *data_directory, NvwalError *err);

#endif /* NVWAL_PLACE_H */
