/*
 * mutant.h
 *	  What "mutate" puts in the place of a call: the same, less a flush, a fence,
 *	  a drain or a check that stands in for one.
 *
 * Each NAME_without_WHAT here makes a mutant of every call of NAME.
 */
#ifndef POWERCUT_MUTANT_H
#define POWERCUT_MUTANT_H

#define flush_lines_without_flush(...) ((void) 0)
#define fence_without_fence() ((void) 0)
#define sync_pages_without_sync(...) 0
#define copy_lines_without_flush(to, from, length) memcpy(to, from, length)
#define fsync_without_sync(fd) 0
#define fdatasync_without_sync(fd) 0

#define NvwalFlush_without_flush(medium, address, length, err) ((void) (address), true)
#define NvwalCopy_without_flush(medium, to, from, length, err) (memcpy(to, from, length), true)
#define NvwalFence_without_fence(medium) ((void) 0)
#define NvwalPersist_without_flush(medium, ...) (NvwalFence(medium), true)
#define NvwalPersist_without_fence NvwalFlush
#define set_word_without_flush(ring, word, value, err) \
	(*(word) = (value), NvwalFence(&(ring)->medium), true)
#define set_word_without_fence(ring, word, value, err) \
	(*(word) = (value), NvwalFlush(&(ring)->medium, word, sizeof(uint64), err))

#define NvwalSyncFile_without_sync(...) true
#define NvwalSyncParent_without_sync(...) true
#define sync_without_sync(...) true

#define NvwalRingFlushRange_without_flush(...) true
#define NvwalRingCopyIn_without_flush(ring, start, source, length, err) \
	({ \
		for (size_t i = 0; i < (length); i++) \
			*NvwalRingAddress(ring, (start) + i) = (source)[i]; \
		true; \
	})
#define NvwalRingAppend_without_flush(ring, source, length, err) \
	({ \
		XLogRecPtr from = NvwalRingDurable(ring); \
		size_t fits = Min(length, NvwalRingLimit(ring) - from); \
		NvwalRingCopyIn_without_flush(ring, from, source, fits, err); \
		NvwalRingAdvance(ring, from + fits, err) ? (ssize_t) fits : -1; \
	})

#define NvwalLinkFlush_without_flush(link, err) \
	({ \
		extern __typeof__(NvwalLinkFlush) FlushOnlyToCaches; \
		FlushOnlyToCaches(link, err); \
	})
#define NvwalRingCollect_without_effect(...) true
#define has_wal_without_checksum(ring, record) true

#define NvwalDrainWAL_without_drain(upto) ((void) 0)
#define XLogFlush_without_drain(upto) ((void) 0)
#define NvwalNeedsDrain_without_drain(upto) false
#define NvwalMayHintDead_without_drain(buffer) true
#define hold_back_page_without_drain(buffer, upto) true
#define TransactionIdAsyncCommitTree_without_drain(xid, count, children, lsn) \
	TransactionIdCommitTree(xid, count, children)

#endif /* POWERCUT_MUTANT_H */
