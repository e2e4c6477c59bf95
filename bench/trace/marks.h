/* SPDX-License-Identifier: MIT */
/* A guest directs the tracer with `nopl MARK(%rax)`, which does nothing else. */
#ifndef MARKS_H
#define MARKS_H

/* Makes the tracer heed the other two from shortly afterwards. It slows the VM for good. */
#define MARK_ATTACH	0x74726101
/* The trace holds what runs after the first of these, up to and including the second. */
#define MARK_BEGIN	0x74726102
#define MARK_END	0x74726103

#endif
