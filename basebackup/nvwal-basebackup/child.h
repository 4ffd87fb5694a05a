/*
 * child.h
 *	  Running PostgreSQL's programs, and stopping them when we are interrupted.
 */
#ifndef NVWAL_CHILD_H
#define NVWAL_CHILD_H

extern char *FindProgram(const char *argv0, const char *name);
extern void SuperviseChildren(void);
extern bool RunChild(const char **command, const char *directory);
extern int InterruptingSignal(void);

#endif /* NVWAL_CHILD_H */
