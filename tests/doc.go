// Package tests holds the suite that every backend runs: each CPU variant, NEON under qemu-user, four AMD processors
// on the emulator, and this machine's GPUs. Each test has a subtest for each backend.
//
//	go test ./tests -run '/^rocm$'                                            all of it on an AMD GPU
//	go test ./tests -run 'Drawn/avx2' -draws 100 -seed fresh                  many more drawn functions, and new ones
//	go test ./tests -run 'Drawn/avx2' -draws 100 -seed 17 -func matmul_1042   one that failed, with the seed that it printed
//
// Schedules are drawn in package compiler's tests, which can reach them.
package tests
