package registry_test

import (
	"fmt"
	"log"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/runtime/registry"
)

func Example() {
	if err := registry.Register("example.add", func(a, b int) int { return a + b }); err != nil {
		log.Fatal(err)
	}
	defer registry.Remove("example.add")

	add, err := registry.Get("example.add")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(add.Call(40, 2))
	_, err = registry.Get("example.ad")
	fmt.Println(err)
	// Output:
	// 42 <nil>
	// function "example.ad" is not registered (did you mean "example.add"?)
}

func returning(n int) func() int { return func() int { return n } }

func TestOnlyOverrideReplaces(t *testing.T) {
	require.NoError(t, registry.Register("f", returning(1)))
	first := registry.Lookup("f")
	assert.ErrorContains(t, registry.Register("f", returning(2)), "use Override")
	assert.Panics(t, func() { registry.MustRegister("f", returning(2)) })
	assert.Error(t, registry.Override("f", 3))
	assert.Error(t, registry.Register("", returning(2)))
	require.NoError(t, registry.Override("f", returning(4)))
	assert.Equal(t, "1 <nil>\n", fmt.Sprintln(first.Call()))
	assert.Equal(t, "4 <nil>\n", fmt.Sprintln(registry.Lookup("f").Call()))

	assert.True(t, registry.Remove("f"))
	assert.False(t, registry.Remove("f"))
	_, err := registry.Get("f")
	assert.ErrorIs(t, err, registry.ErrNotFound)
}

func TestOneOfManyGoroutinesGetsAName(t *testing.T) {
	const names = 50
	var group sync.WaitGroup
	var wins atomic.Int32
	for range 8 {
		group.Go(func() {
			for i := range names {
				name := fmt.Sprint("contested.", i)
				if registry.Register(name, returning(i)) == nil {
					wins.Add(1)
					t.Cleanup(func() { registry.Remove(name) })
				}
				assert.NotNil(t, registry.Lookup(name))
				assert.True(t, slices.IsSorted(registry.Names()))
			}
		})
	}
	group.Wait()
	assert.EqualValues(t, names, wins.Load())
}

// BenchmarkGet looks up one of a thousand names. With -cpu 1,2,4 its time falls in proportion, as no lock is taken.
func BenchmarkGet(b *testing.B) {
	for i := range 1000 {
		name := fmt.Sprintf("benchmark.function.%03d", i)
		require.NoError(b, registry.Register(name, returning(i)))
		b.Cleanup(func() { registry.Remove(name) })
	}
	b.ReportAllocs()
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			if _, err := registry.Get("benchmark.function.500"); err != nil {
				b.Error(err)
			}
		}
	})
}
