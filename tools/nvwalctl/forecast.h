/*
 * forecast.h
 *	  Whether a stopped server would start.
 */
#ifndef NVWALCTL_FORECAST_H
#define NVWALCTL_FORECAST_H

#include "tools/nvwalctl/directory.h"

extern bool CanForecast(const Directory *directory);
extern bool ForecastStart(const char *argv0, const Directory *directory, NvwalError *err);

#endif /* NVWALCTL_FORECAST_H */
