/*
 * machine.c
 *	  The simulated computer's files, and what a crash does to them.
 */
#include "postgres.h"

#include "tap-tests/powercut/ring/machine.h"

Machine machine;

void
CopyMachine(Machine *to, const Machine *from)
{
	memcpy(to, from, offsetof(Machine, files));
	for (int i = 0; i < MAX_FILES; i++)
	{
		File *file = &to->files[i];
		size_t extent = Max(file->extent, from->files[i].extent);

		memcpy(file, &from->files[i], offsetof(File, extent) + sizeof(file->extent));
		memcpy(file->cached, from->files[i].cached, extent);
		memcpy(file->durable, from->files[i].durable, extent);
	}
}

/* A machine with no files, but for a blank device if that is the medium. */
void
ResetMachine(NvwalMediumKind medium)
{
	static Machine empty;

	CopyMachine(&machine, &empty);
	machine.medium = medium;
	if (medium == NVWAL_MEDIUM_DEVDAX)
	{
		File *device = CreateFile(RING_PATH);

		SetLength(device, MAX_FILE_SIZE);
		SyncFile(device);
		SyncEntry(FindEntry(RING_PATH));
	}
}

static bool
is_in_use(const Entry *entry)
{
	return entry->file != NO_FILE || entry->durable_file != NO_FILE;
}

Entry *
FindEntry(const char *path)
{
	for (Entry *entry = machine.entries; entry < machine.entries + MAX_FILES; entry++)
	{
		if (is_in_use(entry) && strcmp(entry->path, path) == 0)
			return entry;
	}
	return NULL;
}

File *
FindFile(const char *path)
{
	const Entry *entry = FindEntry(path);

	return entry != NULL && entry->file != NO_FILE ? &machine.files[entry->file] : NULL;
}

Entry *
AddEntry(const char *path)
{
	Entry *entry = FindEntry(path);

	if (entry != NULL)
		return entry;
	for (entry = machine.entries; entry < machine.entries + MAX_FILES; entry++)
	{
		if (!is_in_use(entry))
		{
			strlcpy(entry->path, path, sizeof(entry->path));
			return entry;
		}
	}
	Violation("the simulated machine has run out of names");
}

static bool
has_name(int file)
{
	for (int i = 0; i < MAX_FILES; i++)
	{
		if (machine.entries[i].file == file || machine.entries[i].durable_file == file)
			return true;
	}
	return false;
}

File *
CreateFile(const char *path)
{
	for (int i = NO_FILE + 1; i < MAX_FILES; i++)
	{
		File *file = &machine.files[i];

		if (has_name(i))
			continue;
		memset(file->cached, 0, file->extent);
		memset(file->durable, 0, file->extent);
		file->length = file->durable_length = file->extent = 0;
		AddEntry(path)->file = i;
		return file;
	}
	Violation("the simulated machine has run out of files");
}

void
SetLength(File *file, size_t length)
{
	if (length > MAX_FILE_SIZE)
		Violation("a file has grown to %zu bytes", length);
	if (length < file->length)
		memset(file->cached + length, 0, file->length - length);
	file->length = length;
	file->extent = Max(file->extent, length);
}

static void
set_durable_length(File *file, size_t length)
{
	memset(file->durable + length, 0, file->extent - length);
	file->durable_length = length;
}

/* The kernel does not know of stores to persistent memory, so a sync misses them. */
void
SyncFile(File *file)
{
	if (machine.medium == NVWAL_MEDIUM_FILE || file != FindFile(RING_PATH))
		memcpy(file->durable, file->cached, file->length);
	set_durable_length(file, file->length);
}

void
SyncEntry(Entry *entry)
{
	entry->durable_file = entry->file;
}

/* What they have stored stays in the caches, no more durable than it was. */
void
KillProcesses(void)
{
	memset(machine.unfenced, 0, sizeof(machine.unfenced));
}

void
CutPower(Luck *luck)
{
	KillProcesses();
	for (Entry *entry = machine.entries; entry < machine.entries + MAX_FILES; entry++)
	{
		if (entry->file != entry->durable_file && Survives(luck))
			SyncEntry(entry);
		entry->file = entry->durable_file;
	}
	for (File *file = machine.files; file < machine.files + MAX_FILES; file++)
	{
		bool resized = file->length != file->durable_length && Survives(luck);

		Tear(file->durable, file->cached, file->length, luck);
		set_durable_length(file, resized ? file->length : file->durable_length);
		memcpy(file->cached, file->durable, file->extent);
		file->length = file->durable_length;
	}
}
