package testenv

import (
	"cmp"
	"flag"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"os"
	"strconv"
	"sync"
	"testing"
)

var seedFlag = flag.String("seed", "", "what property tests draw from: fresh, or a `number` that one printed; the default is $TRIVET_SEED, or else 0")

// freshSeed is the same for all the tests of a process, so that one number repeats them all.
var freshSeed = sync.OnceValue(func() int { return 1 + rand.IntN(1<<30) })

// Seed returns what a property test adds to its own seeds: 0, unless -seed or $TRIVET_SEED says otherwise.
// The variable serves for ./..., where some packages lack the flag.
func Seed(t testing.TB) int {
	t.Helper()
	seed, err := parseSeed(cmp.Or(*seedFlag, os.Getenv("TRIVET_SEED"), "0"))
	if err != nil {
		t.Fatal(err)
	}
	if seed != 0 {
		t.Logf("to repeat these draws: -seed %d", seed)
	}
	return seed
}

// Random returns a generator that depends on Seed and on two numbers that the test chooses.
func Random(t testing.TB, seed, stream uint64) *rand.Rand {
	t.Helper()
	return rand.New(rand.NewPCG(seed+uint64(Seed(t)), stream))
}

func parseSeed(text string) (int, error) {
	if text == "fresh" {
		return freshSeed(), nil
	}
	seed, err := strconv.Atoi(text)
	if err != nil || seed < 0 {
		return 0, fmt.Errorf("the seed is %q: want fresh, or a number from 0 up", text)
	}
	return seed, nil
}

// Draws returns how many cases a property test tries: count, or with -short a quarter of that, rounded up.
func Draws(count int) int {
	if testing.Short() {
		return (count + 3) / 4
	}
	return count
}

// Slow skips a test with -short. Quicker ones must still run its package and its back end.
func Slow(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("left out of a short run")
	}
}

// Sampled reports whether to try a case: always, but with -short for a fixed one in every few names.
func Sampled(name string, every uint32) bool {
	return !testing.Short() || crc32.ChecksumIEEE([]byte(name))%every == 0
}
