/*
 * trouble.c
 *	  Writing and reading the note of a failed drain.
 */
#include "c.h"

#include "core/ring/trouble.h"

/* A reader takes no lock, and a writer is done in a moment. */
#define READ_ATTEMPTS 100

static pg_crc32c
checksum(const NvwalTrouble *trouble)
{
	return NvwalChecksum(trouble, offsetof(NvwalTrouble, crc));
}

static void
write_note(const NvwalRing *ring, NvwalTrouble *trouble)
{
	trouble->crc = checksum(trouble);
	NvwalRingHeader(ring)->trouble = *trouble;
}

void
NvwalNoteFailure(const NvwalRing *ring, const NvwalError *err, int64 time)
{
	NvwalTrouble trouble = {.time = time, .failing = true};

	strlcpy(trouble.message, err->message, sizeof(trouble.message));
	write_note(ring, &trouble);
}

void
NvwalNoteSuccess(const NvwalRing *ring)
{
	NvwalTrouble trouble = NvwalRingHeader(ring)->trouble;

	if (!trouble.failing)
		return;
	trouble.failing = false;
	write_note(ring, &trouble);
}

void
NvwalClearTrouble(const NvwalRing *ring)
{
	memset(&NvwalRingHeader(ring)->trouble, 0, sizeof(NvwalTrouble));
}

/* All zeros if no drain has failed. */
NvwalTrouble
NvwalReadTrouble(const NvwalRing *ring)
{
	for (int attempt = 0; attempt < READ_ATTEMPTS; attempt++)
	{
		NvwalTrouble trouble = *(volatile NvwalTrouble *) &NvwalRingHeader(ring)->trouble;

		if (trouble.time == 0)
			break;
		if (trouble.crc == checksum(&trouble) && trouble.message[sizeof(trouble.message) - 1] == 0)
			return trouble;
	}
	return (NvwalTrouble){0};
}
