/*
 * leftovers.c
 *	  Settings that are left from a restore, and would keep a standby from following.
 *
 * A primary ignores them, so nobody has had a reason to remove them.
 */
#include "postgres_fe.h"

#include "basebackup/autoconf.h"
#include "basebackup/leftovers.h"
#include "common/logging.h"

typedef enum Effect
{
	STOPS, /* recovery ends there, or never begins */
	HOLDS, /* queries or replay wait; on a standby, somebody wants that */
	RUNS,  /* a command, which may as well be meant for every standby */
} Effect;

static const struct
{
	const char *name;
	const char *harmless;
	Effect effect;
} leftovers[] = {
	{"recovery_target", "", STOPS},
	{"recovery_target_lsn", "", STOPS},
	{"recovery_target_name", "", STOPS},
	{"recovery_target_time", "", STOPS},
	{"recovery_target_xid", "", STOPS},
	{"recovery_target_timeline", "latest", STOPS},
	{"recovery_min_apply_delay", "0", HOLDS},
	{"hot_standby", "on", HOLDS},
	{"restore_command", "", RUNS},
	{"archive_cleanup_command", "", RUNS},
	{"recovery_end_command", "", RUNS},
};

/* The name of the i-th of them, or NULL after the last. */
const char *
NvwalLeftoverName(size_t i)
{
	return i < lengthof(leftovers) ? leftovers[i].name : NULL;
}

/* Its value, or NULL if that is harmless. */
static const char *
left_value(const NvwalConfig *config, size_t i)
{
	const NvwalSetting *setting = NvwalFindSetting(config, leftovers[i].name);

	return setting != NULL && strcmp(setting->value, leftovers[i].harmless) != 0 ? setting->value
																				 : NULL;
}

/* Add to "settings" what it takes to override the targets in "config". */
void
NvwalClearRecoveryTargets(const NvwalConfig *config, StringInfo settings)
{
	for (size_t i = 0; i < lengthof(leftovers); i++)
	{
		if (leftovers[i].effect == STOPS && left_value(config, i) != NULL)
			NvwalAddSetting(settings, leftovers[i].name, leftovers[i].harmless);
	}
}

/* The same for all that a new standby must not inherit.  Tells the user about each. */
void
NvwalClearLeftovers(const NvwalConfig *config, bool of_primary, StringInfo settings)
{
	for (size_t i = 0; i < lengthof(leftovers); i++)
	{
		const char *name = leftovers[i].name;
		const char *value = left_value(config, i);

		if (value == NULL)
			continue;
		if (leftovers[i].effect == STOPS || (leftovers[i].effect == HOLDS && of_primary))
		{
			NvwalAddSetting(settings, name, leftovers[i].harmless);
			pg_log_info("the standby gets %s = '%s' in place of the source's '%s'", name,
						leftovers[i].harmless, value);
		}
		else if (of_primary)
		{
			pg_log_warning("the standby will run the source's %s", name);
			pg_log_warning_hint("If that is left from a restore, clear it before the first start.");
		}
	}
}
