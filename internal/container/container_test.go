package container

import (
	"bytes"
	"encoding/binary"
	"io"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size)}).Read(data) // it cannot fail
	return data
}

func written(t testing.TB, sections *Sections) []byte {
	t.Helper()
	var file bytes.Buffer
	require.NoError(t, Write(&file, Version, "test", "contents", sections))
	return file.Bytes()
}

func TestThreadsShareSectionsOfAnySize(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(4))
	var sections Sections
	var numbers []int
	var want []byte
	for _, size := range []int{0, 1, Alignment, blockSize - 1, blockSize, 0, blockSize + 1, 9*blockSize + 300} {
		data := noise(size)
		numbers, want = append(numbers, sections.Add(data)), slices.Concat(want, data, padding(int64(size)))
	}
	file := written(t, &sections)
	read := func() ([]byte, error) {
		r, contents, err := Open[string](FromBytes(file), "test")
		require.NoError(t, err)
		require.Equal(t, "contents", contents)
		got := make([]byte, len(want))
		return got, r.ReadInto(got, numbers)
	}
	got, err := read()
	require.NoError(t, err)
	require.True(t, bytes.Equal(want, got))

	for at := len(file) - 1; at >= len(file)-len(want); at -= blockSize - 1 {
		file[at] ^= 1
		_, err = read()
		require.ErrorContains(t, err, "checksum", "byte %d", at)
		file[at] ^= 1
	}
}

func TestOnlyEqualSectionsAreShared(t *testing.T) {
	a, b := noise(blockSize), bytes.Repeat([]byte{1}, blockSize)
	var sections Sections
	first := sections.AddShared(slices.Concat(a, b))
	assert.NotEqual(t, first, sections.AddShared(slices.Concat(b, a)), "these have one fingerprint")
	assert.Equal(t, first, sections.AddShared(slices.Concat(a, b)))
}

func TestEveryVersionUpToTheReadersOwnIsAccepted(t *testing.T) {
	const later = Version + 2
	for version := uint32(1); version <= later; version++ {
		assert.NoError(t, checkVersion(version, later))
	}
	assert.ErrorContains(t, checkVersion(later+1, later), "upgrade Trivet")

	file := written(t, new(Sections))
	for version := uint32(0); version <= Version; version++ {
		binary.LittleEndian.PutUint32(file[8:], version)
		if _, _, err := Open[string](FromBytes(file), "test"); version == 0 {
			assert.ErrorContains(t, err, "damaged")
		} else {
			assert.NoError(t, err)
		}
	}
}

func TestWhatIsNotAModuleIsNamed(t *testing.T) {
	good := written(t, new(Sections))
	newer := slices.Clone(good)
	binary.LittleEndian.PutUint32(newer[8:], Version+1)
	for want, file := range map[string][]byte{
		"it is empty":           nil,
		"git lfs pull":          []byte("version https://git-lfs.github.com/spec/v1\noid sha256:"),
		"trivet compile":        []byte("\x08\x08\x12\x07pytorch"),
		"upgrade Trivet":        newer,
		"it has 255 of 256":     good[:len(good)-1],
		`starts with "\x89TRIV`: bytes.ReplaceAll(good, []byte("\n"), []byte("\r\n")),
	} {
		_, _, err := Open[string](FromBytes(file), "test")
		assert.ErrorContains(t, err, want)
	}
	_, _, err := Open[string](FromBytes(good), "other")
	assert.ErrorContains(t, err, `it holds a "test" module`)
}

func TestAStreamsFalseLengthAllocatesNothing(t *testing.T) {
	file := written(t, new(Sections))
	binary.LittleEndian.PutUint64(file[16:], 1<<60)
	source, err := FromStream(iotest.OneByteReader(bytes.NewReader(file)))
	require.NoError(t, err)
	_, _, err = Open[string](source, "test")
	assert.ErrorContains(t, err, "cut short")
}

func TestAFileCutWhileItIsReadIsAnError(t *testing.T) {
	var sections Sections
	sections.Add(noise(1000))
	file := written(t, &sections)
	r, _, err := Open[string](io.NewSectionReader(bytes.NewReader(file[:len(file)-1]), 0, int64(len(file))), "test")
	require.NoError(t, err)
	_, err = r.Read(0)
	assert.ErrorContains(t, err, "while it was being read")
}

// FuzzOpen gives each header its right checksum, which would otherwise turn every mutation away.
func FuzzOpen(f *testing.F) {
	var sections Sections
	sections.Add(noise(300))
	sections.Add(nil)
	f.Add(written(f, &sections))
	f.Fuzz(func(t *testing.T, data []byte) {
		if len(data) >= Alignment {
			data = slices.Clone(data)
			binary.LittleEndian.PutUint32(data[12:], checksum(0, data[16:Alignment]))
		}
		r, _, err := Open[string](FromBytes(data), "test")
		if err != nil {
			return
		}
		total := 0
		for number := range len(r.sections) + 1 {
			section, _ := r.Read(number)
			total += len(section)
		}
		require.Less(t, total, len(data))
	})
}
