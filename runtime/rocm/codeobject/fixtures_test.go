package codeobject

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/testing/testenv"
)

// expected is what LLVM's tools report of the fixtures.
type expected struct {
	CodeObjects map[string]expectedObject `json:"code_objects"`
	Bundles     map[string]expectedBundle
	HostObjects map[string]struct{ Bundles []expectedBundle } `json:"host_objects"`
}

type expectedObject struct {
	Size        int
	ABIVersion  int    `json:"abi_version"`
	Flags       uint32 `json:"e_flags"`
	Symbols     map[string]struct{ Value uint64 }
	Descriptors map[string]map[string]int
	Metadata    struct {
		Target  string           `json:"amdhsa.target"`
		Kernels []map[string]any `json:"amdhsa.kernels"`
	}
}

type expectedBundle struct {
	Offset     int
	Compressed *struct {
		Version          int
		Method, Hash     string
		TotalSize        int `json:"total_size"`
		UncompressedSize int `json:"uncompressed_size"`
	}
	Entries []expectedEntry
}

type expectedEntry struct {
	ID, SHA256, Target string
	Size               int
	Kernels            []string
}

func fixture(t testing.TB, name string) []byte {
	data, err := os.ReadFile(testenv.Testdata(t, "amdgpu", name))
	require.NoError(t, err)
	return data
}

func fixtureObject(t testing.TB, name string) *CodeObject {
	object, err := Parse(fixture(t, name))
	require.NoError(t, err)
	return object
}

func fixtureNames(t testing.TB) (names []string) {
	for _, pattern := range []string{"*.hsaco", "*.hipfb", "*.so"} {
		paths, err := filepath.Glob(filepath.Join(testenv.Testdata(t, "amdgpu"), pattern))
		require.NoError(t, err)
		for _, path := range paths {
			names = append(names, filepath.Base(path))
		}
	}
	return names
}

func TestReadersAgreeWithLLVM(t *testing.T) {
	var all expected
	require.NoError(t, json.Unmarshal(fixture(t, "expected.json"), &all))
	require.Len(t, fixtureNames(t), len(all.CodeObjects)+len(all.Bundles)+len(all.HostObjects))
	for name, want := range all.CodeObjects {
		t.Run(name, func(t *testing.T) { checkObject(t, want, fixtureObject(t, name)) })
	}
	for name, want := range all.Bundles {
		t.Run(name, func(t *testing.T) { checkBundles(t, []expectedBundle{want}, fixture(t, name)) })
	}
	for name, want := range all.HostObjects {
		t.Run(name, func(t *testing.T) { checkBundles(t, want.Bundles, fixture(t, name)) })
	}
}

func checkObject(t *testing.T, want expectedObject, got *CodeObject) {
	assert.Len(t, got.Data, want.Size)
	assert.Equal(t, want.ABIVersion+2, got.Version)
	assert.Equal(t, want.Metadata.Target, "amdgcn-amd-amdhsa--"+got.Target.String())
	assert.Equal(t, int(want.Flags>>24), got.GenericVersion)
	assert.Empty(t, got.Undefined)
	require.Len(t, got.Kernels, len(want.Metadata.Kernels))
	for i, metadata := range want.Metadata.Kernels {
		k := &got.Kernels[i]
		assert.Equal(t, metadata[".name"], k.Name)
		assert.Equal(t, metadata[".symbol"], k.Symbol)
		assert.Equal(t, want.Symbols[k.Name].Value, k.Entry)
		for key, value := range map[string]int{
			".kernarg_segment_size": k.KernargSize, ".kernarg_segment_align": k.KernargAlign,
			".group_segment_fixed_size": k.LDSSize, ".private_segment_fixed_size": k.ScratchSize,
			".max_flat_workgroup_size": k.MaxBlockSize, ".wavefront_size": k.WaveSize,
			".sgpr_count": k.SGPRs, ".vgpr_count": k.VGPRs, ".agpr_count": k.AGPRs,
			".sgpr_spill_count": k.SGPRSpills, ".vgpr_spill_count": k.VGPRSpills,
		} {
			number, _ := metadata[key].(float64)
			assert.Equal(t, int(number), value, key)
		}
		args := metadata[".args"].([]any)
		require.Len(t, k.Args, len(args))
		for j, arg := range k.Args {
			assert.Subset(t, args[j], map[string]any{".offset": float64(arg.Offset), ".size": float64(arg.Size), ".value_kind": arg.Kind})
		}
		assert.Subset(t, directives(&k.Descriptor), want.Descriptors[k.Name])
	}
}

// directives spells a descriptor as the assembler does.
func directives(d *Descriptor) map[string]int {
	fields := map[string]int{
		"group_segment_fixed_size": int(d.LDSSize), "private_segment_fixed_size": int(d.ScratchSize),
		"kernarg_size": int(d.KernargSize), "accum_offset": d.AccumOffset(),
		"system_vgpr_workitem_id": d.WorkitemAxes() - 1, "user_sgpr_count": d.UserSGPRs(),
		"user_sgpr_kernarg_preload_length": d.PreloadLength, "user_sgpr_kernarg_preload_offset": d.PreloadOffset,
	}
	has := func(p Properties) bool { return d.Properties&p != 0 }
	for name, set := range map[string]bool{
		"enable_private_segment": d.UsesScratch(), "system_sgpr_private_segment_wavefront_offset": d.UsesScratch(),
		"system_sgpr_workgroup_id_x": d.WorkgroupID(0), "system_sgpr_workgroup_id_y": d.WorkgroupID(1),
		"system_sgpr_workgroup_id_z": d.WorkgroupID(2), "system_sgpr_workgroup_info": d.WorkgroupInfo(),
		"user_sgpr_private_segment_buffer": has(ScratchBuffer), "user_sgpr_dispatch_ptr": has(DispatchPointer),
		"user_sgpr_queue_ptr": has(QueuePointer), "user_sgpr_kernarg_segment_ptr": has(KernargPointer),
		"user_sgpr_dispatch_id": has(DispatchID), "user_sgpr_flat_scratch_init": has(FlatScratchInit),
		"user_sgpr_private_segment_size": has(ScratchSize), "wavefront_size32": has(Wave32), "uses_dynamic_stack": has(DynamicStack),
	} {
		fields[name] = 0
		if set {
			fields[name] = 1
		}
	}
	return fields
}

func checkBundles(t *testing.T, want []expectedBundle, data []byte) {
	fat, err := Read(data)
	require.NoError(t, err)
	require.Len(t, fat.Bundles, len(want))
	for i, bundle := range fat.Bundles {
		assert.Equal(t, want[i].Offset, bundle.Offset)
		require.Equal(t, want[i].Compressed == nil, bundle.Compression == nil)
		if c, got := want[i].Compressed, bundle.Compression; c != nil {
			size := c.TotalSize
			if c.Version == 1 {
				size = len(data)
			}
			assert.Equal(t, &Compression{c.Version, c.Method, size, c.UncompressedSize, got.Hash}, got)
			assert.Equal(t, c.Hash, fmt.Sprintf("%#x", got.Hash))
		}
		var entries []expectedEntry
		for _, entry := range bundle.Entries {
			e := expectedEntry{ID: entry.ID, Size: len(entry.Data)}
			require.Equal(t, strings.HasPrefix(entry.ID, "host"), entry.Object == nil)
			if entry.Object != nil {
				e.SHA256 = fmt.Sprintf("%x", sha256.Sum256(entry.Data))
				e.Target = "amdgcn-amd-amdhsa--" + entry.Object.Target.String()
				for _, kernel := range entry.Object.Kernels {
					e.Kernels = append(e.Kernels, kernel.Name)
				}
			}
			entries = append(entries, e)
		}
		assert.ElementsMatch(t, want[i].Entries, entries)
	}
}
