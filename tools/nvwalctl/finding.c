/*
 * finding.c
 *	  The findings of nvwalctl check and nvwalctl preflight.
 */
#include "postgres_fe.h"

#include "fe_utils/simple_list.h"
#include "tools/nvwalctl/finding.h"
#include "tools/nvwalctl/output.h"

static bool print_findings;
static int counts[FINDING_PROBLEM + 1];
static SimpleStringList names;

void
BeginFindings(bool print)
{
	print_findings = print;
	OutputList("findings");
}

/* Only FINDING_OK may come without a remedy. */
void
Finding(const char *name, Severity severity, const char *remedy, const char *fmt, ...)
{
	static const char *const severities[] = {"ok", "unknown", "warning", "skipped", "problem"};
	char message[2 * NVWAL_ERROR_TEXT];
	va_list args;

	va_start(args, fmt);
	vsnprintf(message, sizeof(message), fmt, args);
	va_end(args);
	if (severity == FINDING_OK)
		remedy = NULL;
	counts[severity]++;
	simple_string_list_append(&names, name);

	OutputObject(NULL);
	OutputText("name", name);
	OutputText("result", severities[severity]);
	OutputText("message", message);
	OutputText("remedy", remedy);
	OutputClose();
	if (!print_findings)
		return;

	/* The name of a table or a database may hold line breaks, or a terminal's commands. */
	for (char *c = message; *c != '\0'; c++)
	{
		if ((unsigned char) *c < ' ')
			*c = ' ';
	}
	printf("%-8s %-14s %s\n", severities[severity], name, message);
	if (remedy != NULL)
		printf("%-23s %s\n", "", remedy);
}

int
CountFindings(Severity severity)
{
	return counts[severity];
}

bool
HasFinding(const char *name)
{
	return simple_string_list_member(&names, name);
}
