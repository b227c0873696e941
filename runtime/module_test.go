package runtime_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/runtime"
	"github.com/trivet/trivet/runtime/packed"
	"github.com/trivet/trivet/runtime/registry"
)

// word is a kind of module from outside Trivet. Its one function is named by the word, and returns it.
type word struct {
	text   string
	during func() // if set, each call runs it
	closed atomic.Int32
}

func (w *word) Kind() string                    { return "word" }
func (w *word) FuncNames() []string             { return []string{w.text} }
func (w *word) Source(string) (string, error)   { return w.text, nil }
func (w *word) SaveToFile(path, _ string) error { return os.WriteFile(path, []byte(w.text), 0o666) }
func (w *word) Close() error                    { w.closed.Add(1); return nil }

func (w *word) SaveToBinary(sink io.Writer) error {
	_, err := fmt.Fprintln(sink, w.text)
	return err
}

func (w *word) Func(name string) (packed.Func, error) {
	if name != w.text {
		return nil, nil
	}
	return packed.Wrap(name, func() string {
		if w.during != nil {
			w.during()
		}
		return w.text
	})
}

func init() {
	runtime.RegisterFileLoader("word", func(path, _ string) (*runtime.Module, error) {
		text, err := os.ReadFile(path)
		return runtime.NewModule(&word{text: string(text)}), err
	})
	runtime.RegisterBinaryLoader("word", func(source io.Reader) (*runtime.Module, error) {
		w := new(word)
		_, err := fmt.Fscanln(source, &w.text)
		return runtime.NewModule(w), err
	})
}

// A program adds a kind of module by implementing Node and registering its loaders.
func Example() {
	var stream bytes.Buffer
	if err := runtime.NewModule(&word{text: "hello"}).SaveToBinary(&stream); err != nil {
		log.Fatal(err)
	}
	module, err := runtime.LoadBinary("word", &stream)
	if err != nil {
		log.Fatal(err)
	}
	defer module.Close()
	hello, err := module.Func("hello")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(hello.Call())
	// Output: "hello" <nil>
}

func newWord(text string) (*runtime.Module, *word) {
	node := &word{text: text}
	return runtime.NewModule(node), node
}

func TestLoadersAreRegistryEntries(t *testing.T) {
	module, _ := newWord("saved")
	path := filepath.Join(t.TempDir(), "with space.WORD")
	require.NoError(t, module.SaveToFile(path, ""))
	loaded, err := runtime.LoadFile(path, "")
	require.NoError(t, err)
	assert.Equal(t, []string{"saved"}, loaded.FuncNames())

	result, err := registry.Lookup("module.loadfile_word").Call(path)
	require.NoError(t, err)
	assert.IsType(t, loaded, result.Any())
	result, err = registry.Lookup("ffi.Module.load_from_bytes.word").Call([]byte("bytes\n"))
	require.NoError(t, err)
	assert.IsType(t, loaded, result.Any())
}

func TestAnUnknownFormatSaysWhatWouldDo(t *testing.T) {
	for path, want := range map[string]string{
		"model":      "has no extension",
		"model.tar":  `unknown format "tar": module.loadfile_tar is not registered; this program reads [`,
		"kernels.so": `import _ "github.com/trivet/trivet/runtime/tvmlib"`,
		"none.word":  syscall.ENOENT.Error(),
	} {
		_, err := runtime.LoadFile(path, "")
		assert.ErrorContains(t, err, want)
	}
	_, err := runtime.LoadBinary("metal", new(bytes.Buffer))
	assert.ErrorIs(t, err, registry.ErrNotFound)
}

func TestImportsAreSearchedAndClosedByTheirLastImporter(t *testing.T) {
	left, _ := newWord("left")
	right, _ := newWord("right")
	shared, sharedNode := newWord("shared")
	require.NoError(t, errors.Join(left.Import(shared), left.Import(shared), right.Import(shared)))
	assert.Len(t, left.Imports(), 1)
	assert.ErrorContains(t, shared.Import(left), "cycle")
	assert.ErrorContains(t, left.Import(left), "cycle")
	assert.Error(t, left.Import(nil))
	_, err := left.Func("sharde")
	assert.EqualError(t, err, `word module has no function "sharde" (did you mean "shared"?)`)

	throughLeft, err := left.Func("shared")
	require.NoError(t, err)
	throughRight, err := right.Func("shared")
	require.NoError(t, err)
	require.NoError(t, left.Close())
	_, err = throughLeft.Call()
	assert.ErrorIs(t, err, runtime.ErrClosed)
	assert.ErrorIs(t, right.Import(left), runtime.ErrClosed)
	assert.ErrorIs(t, left.SaveToBinary(io.Discard), runtime.ErrClosed)
	_, err = throughRight.Call()
	assert.NoError(t, err)

	require.NoError(t, errors.Join(right.Close(), right.Close(), shared.Close()))
	assert.EqualValues(t, 1, sharedNode.closed.Load())
}

func TestCloseWaitsForACall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		module, node := newWord("slow")
		finish := make(chan struct{})
		node.during = func() { <-finish }
		slow, err := module.Func("slow")
		require.NoError(t, err)
		go func() {
			_, err := slow.Call()
			assert.NoError(t, err)
		}()
		synctest.Wait()
		go func() { assert.NoError(t, module.Close()) }()
		synctest.Wait()
		assert.Zero(t, node.closed.Load())
		close(finish)
		synctest.Wait()
		assert.EqualValues(t, 1, node.closed.Load())
	})
}

// The bubble's clock is exact, and moves only when the function sleeps.
func TestTimeFillsItsSamplesAndLeavesOutTheWarmUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pause := time.Hour
		f := func(context.Context, []packed.Value) (packed.Value, error) {
			time.Sleep(pause)
			pause = 3 * time.Millisecond
			return packed.Value{}, nil
		}
		timing, err := runtime.Time(t.Context(), f, nil, runtime.TimeOptions{})
		require.NoError(t, err)
		assert.Equal(t, 4, timing.Number)
		assert.Len(t, timing.Samples, 10)
		assert.Equal(t, []time.Duration{pause, pause, pause}, []time.Duration{timing.Min(), timing.Median(), timing.Max()})

		timing, err = runtime.Time(t.Context(), f, nil, runtime.TimeOptions{Number: 1, Span: 100 * pause})
		require.NoError(t, err)
		assert.Len(t, timing.Samples, 100)

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err = runtime.Time(ctx, f, nil, runtime.TimeOptions{Span: time.Hour})
		assert.ErrorIs(t, err, context.DeadlineExceeded)
	})
}

func TestAFailedTimingReadsAsZero(t *testing.T) {
	timing, err := runtime.Time(t.Context(), nil, nil, runtime.TimeOptions{})
	require.Error(t, err)
	assert.Zero(t, timing.Min()+timing.Median()+timing.Max())
}

func TestLaunchTags(t *testing.T) {
	tags, err := runtime.ParseLaunchTags([]string{"threadIdx.x", "tir.use_cooperative_launch", "blockIdx.y", "tirx.use_dyn_shared_memory"})
	require.NoError(t, err)
	params, err := tags.Params([]packed.Value{packed.Int(64), packed.Int(0), packed.Int(512)})
	require.NoError(t, err)
	ones := [3]int{1, 1, 1}
	assert.Equal(t, runtime.LaunchParams{
		Grid: ones, Block: [3]int{64, 1, 1}, Cluster: ones, PreferredCluster: ones, SharedBytes: 512, Cooperative: true,
	}, params)

	_, err = tags.Params([]packed.Value{packed.Int(64), packed.Int(1 << 31), packed.Int(0)})
	assert.ErrorContains(t, err, "launch size blockIdx.y is 2147483648")
	_, err = runtime.ParseLaunchTags([]string{"blockIdx.w"})
	assert.ErrorContains(t, err, "unknown launch tag")
}
