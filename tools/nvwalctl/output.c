/*
 * output.c
 *	  What a command prints, for a person or as JSON.
 */
#include "postgres_fe.h"

#include "common/logging.h"
#include "core/frontend/report.h"
#include "fe_utils/simple_list.h"
#include "lib/stringinfo.h"
#include "mb/pg_wchar.h"
#include "tools/nvwalctl/output.h"

#define MAX_DEPTH 4
#define VALUE_COLUMN 22

static OutputStyle style;
static int failure_status;
static SimpleStringList messages;

static char closers[MAX_DEPTH]; /* of the objects and lists that are open */
static int depth;
static bool needs_comma;

/* A path may hold any bytes, but JSON must be UTF-8. */
static void
print_json_string(const char *text)
{
	const char *end = text + strlen(text);

	putchar('"');
	while (text < end)
	{
		int length = pg_encoding_verifymbchar(PG_UTF8, text, (int) (end - text));

		if (length < 0)
			fputs("\\ufffd", stdout);
		else if (*text == '"' || *text == '\\')
			printf("\\%c", *text);
		else if ((unsigned char) *text < ' ')
			printf("\\u%04x", *text);
		else
			fwrite(text, 1, length, stdout);
		text += Max(length, 1);
	}
	putchar('"');
}

static void
begin_json_value(const char *name)
{
	if (needs_comma)
		fputs(", ", stdout);
	if (name != NULL)
		printf("\"%s\": ", name);
	needs_comma = true;
}

static void
print_line(const char *name, const char *value)
{
	int column;

	if (name != NULL)
	{
		column = printf("%*s", 2 * (depth - 1), "");
		for (; *name != '\0'; name++, column++)
			putchar(*name == '_' ? ' ' : *name);
		printf(":%*s", value[0] != '\0' ? VALUE_COLUMN - column : 0, "");
	}
	puts(value);
}

static void
field(const char *name, const char *json, const char *text)
{
	if (style == OUTPUT_JSON)
	{
		begin_json_value(name);
		fputs(json, stdout);
	}
	else if (style == OUTPUT_FIELDS && text != NULL)
		print_line(name, text);
}

void
OutputText(const char *name, const char *value)
{
	field(name, value != NULL ? "" : "null", value);
	if (style == OUTPUT_JSON && value != NULL)
		print_json_string(value);
}

void
OutputNumber(const char *name, uint64 value)
{
	char text[32];

	snprintf(text, sizeof(text), UINT64_FORMAT, value);
	field(name, text, text);
}

void
OutputBool(const char *name, bool value)
{
	field(name, value ? "true" : "false", value ? "yes" : "no");
}

void
OutputLsn(const char *name, XLogRecPtr value)
{
	char text[32];

	snprintf(text, sizeof(text), "%X/%X", LSN_FORMAT_ARGS(value));
	OutputText(name, XLogRecPtrIsInvalid(value) ? NULL : text);
}

static void
open_level(const char *name, const char *opener, char closer, const char *text)
{
	Assert(depth < MAX_DEPTH);
	field(name, opener, text);
	closers[depth++] = closer;
	needs_comma = false;
}

void
OutputObject(const char *name)
{
	open_level(name, "{", '}', name != NULL ? "" : NULL);
}

void
OutputList(const char *name)
{
	open_level(name, "[", ']', NULL);
}

void
OutputClose(void)
{
	depth--;
	if (style == OUTPUT_JSON)
		putchar(closers[depth]);
	needs_comma = true;
}

void
OutputError(const char *name, const NvwalError *err)
{
	OutputObject(name);
	OutputText("message", err->message);
	OutputText("detail", err->detail[0] != '\0' ? err->detail : NULL);
	OutputText("hint", err->hint[0] != '\0' ? err->hint : NULL);
	OutputClose();
}

void
Say(const char *fmt, ...)
{
	char text[4 * NVWAL_ERROR_TEXT];
	va_list args;

	va_start(args, fmt);
	vsnprintf(text, sizeof(text), fmt, args);
	va_end(args);
	if (style == OUTPUT_JSON)
		simple_string_list_append(&messages, text);
	else
		puts(text);
}

void
OutputBegin(OutputStyle chosen_style, int status)
{
	style = chosen_style;
	failure_status = status;
	OutputObject(NULL);
}

/* Returns the status to exit with. */
int
OutputEnd(int exit_status)
{
	if (style == OUTPUT_JSON)
	{
		OutputList("messages");
		for (SimpleStringListCell *cell = messages.head; cell != NULL; cell = cell->next)
			OutputText(NULL, cell->val);
		OutputClose();
		OutputClose();
		putchar('\n');
	}
	if (fflush(stdout) == 0 && !ferror(stdout))
		return exit_status;
	pg_log_error("could not write to standard output: %m");
	return failure_status;
}

/* JSON stays well-formed, wherever the command had got to.  Returns the status to exit with. */
int
OutputFailure(const NvwalError *err)
{
	int exit_status;

	while (depth > 1)
		OutputClose();
	if (style == OUTPUT_JSON)
		OutputError("error", err);
	exit_status = OutputEnd(failure_status);
	NvwalLogError(err);
	return exit_status;
}

void
Fail(const NvwalError *err)
{
	exit(OutputFailure(err));
}
