/*
 * fill.h
 *	  Writing what a survey has found into pg_wal.
 */
#ifndef REFILL_FILL_H
#define REFILL_FILL_H

#include "tools/nvwalctl/directory.h"
#include "tools/nvwalctl/refill/survey.h"

extern void RequireFollowable(const Directory *directory, const Survey *survey);
extern void FillWal(const Directory *directory, const Survey *survey);

#endif /* REFILL_FILL_H */
