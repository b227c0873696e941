package taskloop

import _ "embed" // for Source

// Source is the loop that Trivet's first release looks for in every library, and calls in place of a [Walker]. It is part
// of format version 1, so it never changes. Nothing here calls it, since it waits by Linux's system calls.
//
// It is freestanding C for gcc and clang. It belongs in exactly one translation unit of a library, and every name in it
// starts with trivet_.
//
//go:embed source/v1.c
var Source string

// Entry is the one function that Source exports.
const Entry = "trivet_run_v1"
