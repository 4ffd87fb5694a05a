/*
 * proof.c
 *	  Whether the sources that were read must have every acknowledged commit.
 *
 * A source is a witness for the standby whose name it has, if we got all its
 * WAL and it has forgotten none.  Any other may add WAL, but proves nothing.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "tools/nvwalctl/output.h"
#include "tools/nvwalctl/refill/survey.h"

#define FORCE_HINT \
	"Failing that, --force goes on with the WAL that was found, and commits may be lost."

/* Which standbys a primary's commits waited for */
typedef struct Quorum
{
	SimpleStringList names; /* each one once, and without "*" */
	int count;				/* of those */
	bool any_name;			/* "*" is among them */
	int waits_for;
} Quorum;

#define SPACE " \t\n\r\f\v"

/* Step past "symbol", if it comes next. */
static bool
take_symbol(const char **text, char symbol)
{
	*text += strspn(*text, SPACE);
	if (**text != symbol)
		return false;
	(*text)++;
	return true;
}

/* The next name or number without its quotes, or NULL. */
static char *
take_name(const char **text)
{
	StringInfoData name;

	initStringInfo(&name);
	if (!take_symbol(text, '"'))
	{
		appendBinaryStringInfo(&name, *text, (int) strcspn(*text, SPACE ",()\""));
		*text += name.len;
		return name.len > 0 ? name.data : NULL;
	}
	for (; **text != '\0'; (*text)++)
	{
		if (**text == '"' && *++*text != '"')
			return name.data;
		appendStringInfoChar(&name, **text);
	}
	return NULL;
}

/* Step past the part up to "(", if there is one. */
static bool
take_number(const char **text, int *number)
{
	const char *rest = *text;
	const char *word = take_name(&rest);

	if (word != NULL && (pg_strcasecmp(word, "any") == 0 || pg_strcasecmp(word, "first") == 0))
		word = take_name(&rest);
	if (word == NULL || !take_symbol(&rest, '('))
		return false;
	*number = atoi(word);
	*text = rest;
	return true;
}

/* As in the server, case does not matter, even within quotes. */
static bool
quorum_lists(const Quorum *quorum, const char *name)
{
	for (const SimpleStringListCell *cell = quorum->names.head; cell != NULL; cell = cell->next)
	{
		if (pg_strcasecmp(cell->val, name) == 0)
			return true;
	}
	return false;
}

/*
 * Returns false if synchronous_standby_names is empty, or is not valid.  PostgreSQL's
 * grammar, syncrep_gram.y, builds only into the server:
 *
 *	  name [, ...]  |  [ANY | FIRST] number ( name [, ...] )
 */
static bool
parse_quorum(const char *setting, const char *own_name, Quorum *quorum)
{
	bool enclosed;

	*quorum = (Quorum){.waits_for = 1};
	enclosed = take_number(&setting, &quorum->waits_for);
	do
	{
		const char *name = take_name(&setting);

		if (name == NULL)
			return false;
		if (strcmp(name, "*") == 0)
			quorum->any_name = true;
		else if (!quorum_lists(quorum, name) &&
				 (own_name == NULL || pg_strcasecmp(name, own_name) != 0))
		{
			simple_string_list_append(&quorum->names, name);
			quorum->count++;
		}
	} while (take_symbol(&setting, ','));
	return quorum->waits_for > 0 && (!enclosed || take_symbol(&setting, ')')) &&
		take_symbol(&setting, '\0');
}

/* Does it hold WAL that neither it nor another source has given? */
bool
WithholdsWal(const Survey *survey, const Source *source)
{
	return source->withholds_up_to > survey->end;
}

/* Why the source may lack WAL that it has acknowledged, or NULL. */
const char *
Shortcoming(const Survey *survey, const Source *source)
{
	if (source->has_forgotten)
		return "it has lost a ring itself, and has not caught up since";
	if (source->doubt != NULL &&
		(XLogRecPtrIsInvalid(source->withholds_up_to) || WithholdsWal(survey, source)))
		return source->doubt;
	if (survey->had_memory && !survey->followed && source->custody == CUSTODY_DOUBTFUL)
		return "it has no ring, so a reboot takes WAL that it has confirmed at remote_write, and "
			   "nothing shows that it has been running since it last streamed";
	return NULL;
}

void
DescribeSources(const Survey *survey)
{
	OutputList("sources");
	for (int i = 1; i < survey->count; i++)
	{
		const Source *source = survey->sources[i];
		const char *reason = Shortcoming(survey, source);

		OutputObject(NULL);
		OutputText("source", source->label);
		OutputText("kind", source->methods->kind);
		OutputText("name", source->name);
		OutputNumber("timeline", NewestTimeline(&source->history));
		OutputLsn("end_of_wal", source->end);
		OutputBool("complete", reason == NULL);
		OutputText("reason", reason);
		OutputClose();

		Say("Source \"%s\"%s has %s.", source->label,
			source->name != NULL ? psprintf(", standby \"%s\",", source->name) : "",
			XLogRecPtrIsInvalid(source->end)
				? "none of the WAL that is needed"
				: psprintf("WAL up to %X/%X", LSN_FORMAT_ARGS(source->end)));
		if (reason != NULL)
			Say("That may not be all: %s.", reason);
	}
	OutputClose();
}

static bool
has_witness(const Survey *survey, const char *name)
{
	for (int i = 1; i < survey->count; i++)
	{
		const Source *source = survey->sources[i];

		if (source->name != NULL && pg_strcasecmp(source->name, name) == 0 &&
			Shortcoming(survey, source) == NULL)
			return true;
	}
	return false;
}

/* Output the named standbys that have a witness, or those that have none, and count them. */
static int
list_standbys(const Survey *survey, const Quorum *quorum, bool seen, StringInfo text)
{
	int count = 0;

	initStringInfo(text);
	OutputList(seen ? "seen" : "missing");
	for (const SimpleStringListCell *cell = quorum->names.head; cell != NULL; cell = cell->next)
	{
		if (has_witness(survey, cell->val) != seen)
			continue;
		OutputText(NULL, cell->val);
		appendStringInfo(text, "%s\"%s\"", count++ > 0 ? ", " : "", cell->val);
	}
	OutputClose();
	return count;
}

/* What a quorum of witnesses still does not show */
static void
say_reservations(const Survey *survey, const Quorum *quorum)
{
	if (!survey->had_memory)
	{
		Say("A commit made with synchronous_commit = local or off waited for no standby, and may be lost.");
		return;
	}
	Say("Only commits with synchronous_commit = remote_write depended on that.  One with off may be lost,\n"
		"as in any crash; the others were on this server's disk.");
	for (int i = 1; i < survey->count; i++)
	{
		const Source *source = survey->sources[i];

		if (source->custody == CUSTODY_UNKNOWN && source->name != NULL &&
			quorum_lists(quorum, source->name))
			Say("That takes \"%s\" to have been filled through a ring, as by nvwal-receivewal.  If it\n"
				"was not, and its machine has rebooted too, it may lack commits that it has confirmed.",
				source->label);
	}
}

static bool
count_witnesses(const Survey *survey, const Quorum *quorum, const char *setting, NvwalError *err)
{
	/* Of n standbys, k have each commit; so any n - k + 1 have them all between them. */
	int needed = Max(quorum->count - quorum->waits_for + 1, 1);
	StringInfoData seen;
	StringInfoData missing;
	int count;

	OutputObject("quorum");
	OutputNumber("needed", needed);
	count = list_standbys(survey, quorum, true, &seen);
	list_standbys(survey, quorum, false, &missing);
	OutputClose();
	if (count < needed)
		return NvwalDetail(err,
						   "With synchronous_standby_names = '%s', that takes all the WAL of %d of "
						   "those standbys, and there is that of %d.  Missing: %s.",
						   setting, needed, count, missing.data);

	Say("That is enough: with synchronous_standby_names = '%s', each acknowledged commit is on one of: %s.",
		setting, seen.data);
	say_reservations(survey, quorum);
	return true;
}

static bool
enough_for_primary(const Directory *directory, const Survey *survey, NvwalError *err)
{
	const char *setting = NvwalConfigValue(&directory->config, "synchronous_standby_names");
	Quorum quorum;

	NvwalHint(err, "Add a --from for each replica and archive that there is.  " FORCE_HINT);
	if (!directory->config_complete)
		return NvwalDetail(err, "The synchronous standbys are unknown: %s.",
						   directory->config_error.message);
	if (setting[0] == '\0' && survey->had_memory)
		return NvwalDetail(err,
						   "synchronous_standby_names is empty now, so the standbys that "
						   "confirmed the last commits are unknown.");
	if (setting[0] == '\0')
		return NvwalDetail(
			err, "synchronous_standby_names is empty, so no commit waited for a standby.");
	if (!parse_quorum(setting, survey->own_name, &quorum))
		return NvwalDetail(err, "synchronous_standby_names = '%s' is not valid.", setting);
	if (quorum.any_name)
		return NvwalDetail(
			err,
			"synchronous_standby_names has \"*\", so a standby that is not among the "
			"sources may have acknowledged a commit.");

	NvwalHint(
		err,
		"Add a --from for a missing standby.  If a source is one of them, say which with "
		"--name after its --from.  If one is this primary, say which with --own-name.  " FORCE_HINT);
	return count_witnesses(survey, &quorum, setting, err);
}

/* A standby may have been the only one to acknowledge a commit, so only the primary can tell. */
static bool
enough_for_standby(const Survey *survey, NvwalError *err)
{
	for (int i = 1; i < survey->count; i++)
	{
		if (survey->sources[i]->is_primary)
		{
			Say("That is enough: \"%s\" is the primary.", survey->sources[i]->label);
			return true;
		}
	}
	NvwalDetail(err, "This standby may have acknowledged WAL that only its primary has.");
	return NvwalHint(err, "%s a --from for the running primary.  " FORCE_HINT,
					 survey->standby ? "Add" : "Put its standby.signal back, and add");
}

/* For a directory that has lost a ring.  If the answer is no, "err" is the refusal. */
bool
SeenEnough(const Directory *directory, const Survey *survey, NvwalError *err)
{
	NvwalFail(err, NVWAL_ERROR_REFUSED,
			  "cannot be sure that the sources have every acknowledged commit");
	return survey->followed ? enough_for_standby(survey, err)
							: enough_for_primary(directory, survey, err);
}
