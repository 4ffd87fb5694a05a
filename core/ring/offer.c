/*
 * offer.c
 *	  The one command that lets a restored copy start.
 *
 * It is to be pasted into a shell as it stands.  So it has no placeholder, does
 * not depend on PATH, and ends its hint without a full stop.
 */
#include "postgres.h"

#include <limits.h>

#include "core/ring/config.h"
#include "core/ring/ownership.h"
#include "lib/stringinfo.h"

#define PLAIN_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_./"

/* The server cannot link appendShellString(), which needs libpq. */
static void
append_word(StringInfo command, const char *word)
{
	const char *quote = word[strspn(word, PLAIN_CHARACTERS)] != '\0' ? "'" : "";

	appendStringInfoString(command, quote);
	for (; *word != '\0'; word++)
	{
		if (*word == '\'')
			appendStringInfoString(command, "'\\'");
		appendStringInfoChar(command, *word);
	}
	appendStringInfoString(command, quote);
}

/* It is installed beside every program that gives a refusal. */
static const char *
nvwalctl_path(void)
{
	char self[PATH_MAX];

	if (realpath("/proc/self/exe", self) == NULL)
		return "nvwalctl";
	get_parent_directory(self);
	return psprintf("%s/nvwalctl", self);
}

/*
 * What -D must be for nvwalctl to find both the data and the settings.  A copy
 * that has never run has no record of a configuration that is kept elsewhere.
 */
static const char *
directory_option(const NvwalClaim *claim)
{
	char *folder = pstrdup(claim->config_file);
	const char *ways[] = {folder, claim->config_file};

	get_parent_directory(folder);
	for (size_t i = 0; i < lengthof(ways); i++)
	{
		NvwalSetup setup;

		NvwalFindSetup(&setup, ways[i]);
		if (NvwalSameDirectory(setup.config_file, claim->config_file) &&
			NvwalSameDirectory(setup.data_directory, claim->data_directory))
			return ways[i];
	}
	return claim->data_directory;
}

/* A restored copy has no record of the command line, so nvwalctl would see no ring. */
static bool
is_only_on_command_line(const NvwalClaim *claim)
{
	NvwalSetup setup;

	NvwalFindSetup(&setup, directory_option(claim));
	return claim->ring_path != NULL && setup.complete &&
		NvwalSetupValue(&setup, "nvwal_path")[0] == '\0';
}

/* Only a backup_label shows that somebody has chosen to go back in time. */
static bool
needs_force(const NvwalClaim *claim)
{
	return !claim->says.restored &&
		(claim->says.needs_ring ||
		 ((claim->facts & NVWAL_FACT_IN_USE) &&
		  (claim->facts & (NVWAL_FACT_OURS | NVWAL_FACT_INSIDE))));
}

/* End the hint with the command, if the claim is a server's.  Always false. */
bool
NvwalOfferToSeparate(const NvwalClaim *claim, NvwalError *err)
{
	StringInfoData offer;

	if (claim->config_file == NULL)
		return false;

	initStringInfo(&offer);
	appendStringInfo(&offer, "%s, %srun this as the server's user: ",
					 claim->says.restored		  ? "To start the restored backup"
						 : claim->says.needs_ring ? "If this is a restored snapshot"
												  : "If this is a restored copy",
					 is_only_on_command_line(claim)
						 ? "move nvwal_path from the command line into postgresql.conf, and "
						 : "");
	append_word(&offer, nvwalctl_path());
	appendStringInfoString(&offer, " separate -D ");
	append_word(&offer, directory_option(claim));
	if (needs_force(claim))
		appendStringInfoString(&offer, " --force");

	/* A command that is cut short could name another directory. */
	if (strlen(err->hint) + strlen("  ") + offer.len >= sizeof(err->hint))
		return false;
	if (err->hint[0] != '\0')
		strlcat(err->hint, "  ", sizeof(err->hint));
	strlcat(err->hint, offer.data, sizeof(err->hint));
	return false;
}
