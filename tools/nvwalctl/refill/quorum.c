/*
 * quorum.c
 *	  Reading synchronous_standby_names.
 *
 * PostgreSQL's grammar, syncrep_gram.y, builds only into the server:
 *
 *	  name [, ...]  |  [ANY | FIRST] number ( name [, ...] )
 */
#include "postgres_fe.h"

#include "lib/stringinfo.h"
#include "tools/nvwalctl/refill/quorum.h"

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
bool
QuorumLists(const Quorum *quorum, const char *name)
{
	for (const SimpleStringListCell *cell = quorum->names.head; cell != NULL; cell = cell->next)
	{
		if (pg_strcasecmp(cell->val, name) == 0)
			return true;
	}
	return false;
}

/* Returns false if the setting is empty, or is not valid. */
bool
ParseQuorum(const char *setting, Quorum *quorum)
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
		else if (!QuorumLists(quorum, name))
		{
			simple_string_list_append(&quorum->names, name);
			quorum->count++;
		}
	} while (take_symbol(&setting, ','));
	return quorum->waits_for > 0 && (!enclosed || take_symbol(&setting, ')')) &&
		take_symbol(&setting, '\0');
}
