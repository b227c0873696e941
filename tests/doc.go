// Package tests holds the suite that every backend runs: each CPU variant, NEON under qemu-user, gfx942 and gfx90a
// on the emulator, and this machine's GPUs. Each test has a subtest for each backend.
//
//	go test ./tests -run '/^rocm$'                                        all of it on an AMD GPU
//	go test ./tests -run 'Drawn/avx2' -draws 100 -seed 0                  many more drawn functions
//	go test ./tests -run 'Drawn/avx2' -draws 1 -seed 17 -func matmul_17   one that failed
//
// Schedules are drawn in package compiler's tests, which can reach them.
package tests
