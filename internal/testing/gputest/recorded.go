package gputest

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/gpudevice"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/ndarray"
)

// Recorder is a driver with one device that keeps its last launch and runs nothing.
type Recorder struct {
	gpudevice.Context // the rest is not called
	Last              gpudevice.Launch
	arch              string
}

// InstallRecorder registers a Recorder until the test ends.
func InstallRecorder(t testing.TB, kind ndarray.DeviceKind, arch string) *Recorder {
	r := &Recorder{arch: arch}
	t.Cleanup(gpudevice.Register(kind, r))
	return r
}

func (r *Recorder) Devices() ([]gpudevice.Info, error) {
	return []gpudevice.Info{{Name: "Recorder", Arch: r.arch, MaxShared: 64 << 10, MaxGrid: [3]int{1 << 30, 65535, 65535}}}, nil
}

func (r *Recorder) Open(int) (gpudevice.Context, error)                               { return r, nil }
func (*Recorder) Enter() (uintptr, error)                                             { return 0, nil }
func (*Recorder) Leave(uintptr)                                                       {}
func (*Recorder) NewStream() (gpudevice.StreamHandle, error)                          { return 1, nil }
func (*Recorder) Synchronize(gpudevice.StreamHandle) error                            { return nil }
func (*Recorder) DestroyStream(gpudevice.StreamHandle) error                          { return nil }
func (*Recorder) Load([]byte) (gpudevice.CodeHandle, error)                           { return 1, nil }
func (*Recorder) Unload(gpudevice.CodeHandle) error                                   { return nil }
func (*Recorder) Kernel(gpudevice.CodeHandle, string) (gpudevice.KernelHandle, error) { return 1, nil }

func (r *Recorder) Launch(_ context.Context, launch *gpudevice.Launch, _ gpudevice.StreamHandle) error {
	r.Last = *launch
	return nil
}

type recordedLaunch struct {
	Function    string
	Args        []json.Number
	LaunchArgs  []json.Number `json:"launch_args"`
	Grid, Block [3]int
	Shared      int      `json:"dyn_shared_bytes"`
	Kernarg     *string  `json:"kernarg_hex"`
	Offsets     []int    `json:"kernarg_offsets"`
	Aligned     bool     `json:"matches_code_object"`
	Params      []string `json:"params_hex"`
}

// RecordedLaunches checks that each call which TVM was recorded making gives the driver what TVM gave it.
func RecordedLaunches(t *testing.T, recorder *Recorder, codeFile string) {
	checked := 0
	for _, release := range Releases {
		text, err := os.ReadFile(testenv.Testdata(t, "tvm", release, "expected.json"))
		require.NoError(t, err)
		var expected struct {
			Modules []struct {
				CodeFile string `json:"code_file"`
				Launches []recordedLaunch
			}
		}
		require.NoError(t, json.Unmarshal(text, &expected))
		module := LoadFile(t, testenv.Testdata(t, "tvm", release, codeFile), "")
		for _, recorded := range expected.Modules {
			if recorded.CodeFile != codeFile {
				continue
			}
			for _, want := range recorded.Launches {
				Call(t, module, want.Function, want.values(t)...)
				want.check(t, &recorder.Last)
				checked++
			}
		}
	}
	require.GreaterOrEqual(t, checked, 15)
}

func (want *recordedLaunch) values(t *testing.T) (values []any) {
	for _, number := range append(want.Args, want.LaunchArgs...) {
		if integer, err := number.Int64(); err == nil {
			values = append(values, integer)
			continue
		}
		float, err := number.Float64()
		require.NoError(t, err)
		values = append(values, float)
	}
	return values
}

func (want *recordedLaunch) check(t *testing.T, got *gpudevice.Launch) {
	assert.Equal(t, want.Grid, got.Grid)
	assert.Equal(t, want.Block, got.Block)
	assert.Equal(t, want.Shared, got.Shared)
	args, params := hex.EncodeToString(got.Args), want.Params
	if want.Kernarg != nil {
		assert.Equal(t, want.Aligned, *want.Kernarg == args, "%s: only TVM's unaligned packing is not copied", want.Function)
		bounds := append(slices.Clone(want.Offsets), len(*want.Kernarg)/2)
		for i, offset := range want.Offsets {
			params = append(params, (*want.Kernarg)[2*offset:2*bounds[i+1]])
		}
	}
	require.Len(t, got.Offsets, len(params))
	for i, param := range params {
		assert.Equal(t, param, args[2*got.Offsets[i]:][:len(param)], "%s argument %d", want.Function, i)
	}
}
