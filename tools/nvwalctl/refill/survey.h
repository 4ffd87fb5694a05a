/*
 * survey.h
 *	  What the sources can add to a directory's WAL, whether that is enough, and adding it.
 */
#ifndef REFILL_SURVEY_H
#define REFILL_SURVEY_H

#include "tools/nvwalctl/directory.h"
#include "tools/nvwalctl/refill/source.h"

/* A stretch of verified WAL that the directory lacks */
typedef struct Piece
{
	Source *source;
	XLogRecPtr from;
	XLogRecPtr to;
} Piece;

typedef struct Survey
{
	/* Given */
	Source **sources; /* the first is the directory itself */
	int count;
	bool standby;		  /* it will start as one */
	bool followed;		  /* that, or it was one when it lost its ring */
	bool had_memory;	  /* the ring that it has lost was a memory ring */
	const char *own_name; /* in a primary's synchronous_standby_names, or NULL */

	/* Found */
	const History *history; /* the one that all the others lead to */
	XLogRecPtr own_end;		/* where the directory's recovery would end now */
	XLogRecPtr own_last;	/* the start of its last record */
	XLogRecPtr end;			/* where it would end with the pieces */
	XLogRecPtr last;
	Piece *pieces; /* in order */
	int piece_count;
} Survey;

#define REJOIN_HINT \
	"If another server has taken over, make this one its standby with \"nvwalctl rejoin\".  " \
	"Otherwise leave that source out."

/* survey.c */
extern void SurveySources(Survey *survey);

/* proof.c */
extern bool WithholdsWal(const Survey *survey, const Source *source);
extern const char *Shortcoming(const Survey *survey, const Source *source);
extern void DescribeSources(const Survey *survey);
extern bool SeenEnough(const Directory *directory, const Survey *survey, NvwalError *err);

/* fill.c */
extern void RequireFollowable(const Directory *directory, const Survey *survey);
extern void FillWal(const Directory *directory, const Survey *survey);

#endif /* REFILL_SURVEY_H */
