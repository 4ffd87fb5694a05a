/*
 * may_lead.c
 *	  nvwalctl may-lead: does anything of nvwal's forbid this server to lead?
 *
 * A failover manager asks before it promotes.  Like status, this takes no lock and
 * changes nothing.  Whether another server has more WAL is for the caller to judge.
 */
#include "postgres_fe.h"

#include "tools/nvwalctl/directory.h"
#include "tools/nvwalctl/output.h"
#include "tools/nvwalctl/rejoin/rejoin.h"

/* Always false.  Words the refusal of a directory that has the file of that name. */
bool
MustNotLead(const Directory *directory, NvwalError *err)
{
	NvwalFail(err, NVWAL_ERROR_REFUSED, "the server in \"%s\" may lack acknowledged commits",
			  directory->path);
	NvwalDetail(err, NVWAL_MUST_NOT_LEAD_DETAIL);
	return NvwalHint(err, NVWAL_MUST_NOT_LEAD_HINT);
}

/*
 * "judgement" is from Appraise().  A server that starts meanwhile forbids itself to
 * lead before its marker goes, so that must have been read first.
 */
bool
MayLead(const Directory *directory, const Judgement *judgement, NvwalError *err)
{
	if (!NvwalMayLead(directory->wal_path))
		return MustNotLead(directory, err);
	if (!judgement->refused || judgement->self_contained)
		return true;
	*err = judgement->refusal;
	return false;
}

static bool
examine(const Arguments *arguments, NvwalError *err)
{
	Directory *directory;
	Judgement judgement;
	bool runs;

	if (!CheckStartNotBarred(arguments->directory, err))
		return false;
	directory = OpenDirectory(arguments);
	OutputText("directory", directory->path);
	if (!CheckStartNotBarred(directory->path, err))
		return false;
	judgement = Observe(directory, NewRing(), &runs);
	RequireWal(directory, &judgement);
	OutputText("state", runs ? "running" : "stopped");
	return MayLead(directory, &judgement, err);
}

int
RunMayLead(const Arguments *arguments)
{
	NvwalError err;
	bool may_lead = examine(arguments, &err);

	OutputBool("may_lead", may_lead);
	if (!may_lead)
		Fail(&err);
	Say("Nothing of nvwal's forbids this server to lead.");
	return NVWALCTL_OK;
}
