// Package taskloop holds the C loop that is compiled into every CPU module, and the table that it walks.
//
// A kernel is
//
//	void name(const long *args, long task, char *local)
//
// where args holds each argument in 8 bytes, task is one of the step's independent tasks, and local is memory
// that only this thread uses.
package taskloop

import _ "embed" // for Source

// Source is freestanding C for gcc and clang, on x86-64 and arm64. It belongs in exactly one translation unit of
// a library, and every name in it starts with trivet_.
//
//go:embed source/taskloop.c
var Source string

// Entry is the symbol of the loop. Its number is that of the calling convention.
//
//	long trivet_run_v1(struct trivet_table *table, long first, long thread, long threads, char *local)
const Entry = "trivet_run_v1"

// A table is 8-byte words. These are positions in it; Source describes each.
const (
	LineWords = 16 // two cache lines, which processors fetch together

	StepCountWord = 0
	StepsWord     = 1
	StatusWord    = 2
	WantedWord    = 3
	SharesWord    = 3 * LineWords // then a line for each thread

	StepWords = 3 // a step's kernel, task count and argument count; its arguments follow
)
