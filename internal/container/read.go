package container

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/trivet/trivet/internal/hostmem"
	"github.com/trivet/trivet/internal/safepack"
)

var errNotModule = errors.New("not a Trivet module")

// ErrKind is the error of a whole file that holds another kind of module.
var ErrKind = errors.New("wrong format")

// Reader gives access to the sections of a file.
type Reader struct {
	source   io.ReaderAt
	sections []section
	offsets  []int64
	taken    []bool
}

// Open checks the preamble and header of a file of the given kind, and returns what the header holds.
func Open[T any](source *io.SectionReader, kind string) (*Reader, T, error) {
	var h header[T]
	encoded, err := readHeader(source)
	if err != nil {
		return nil, h.Contents, err
	}
	if err := safepack.Unmarshal(encoded, &h); err != nil {
		return nil, h.Contents, damaged("its header: %w", err)
	}
	if h.Kind != kind {
		return nil, h.Contents, fmt.Errorf("%w: it holds a %.20q module, not a %q one", ErrKind, h.Kind, kind)
	}
	r := &Reader{source: source, sections: h.Sections, taken: make([]bool, len(h.Sections))}
	offset := Padded(preambleSize + int64(len(encoded)))
	for i, entry := range h.Sections {
		if entry.Size < 0 || entry.Size > source.Size()-offset {
			return nil, h.Contents, damaged("section %d runs past its end", i)
		}
		if len(entry.CRCs) != blockCount(entry.Size) {
			return nil, h.Contents, damaged("section %d has %d checksums for %d bytes", i, len(entry.CRCs), entry.Size)
		}
		r.offsets = append(r.offsets, offset)
		offset += Padded(entry.Size)
	}
	if offset != source.Size() {
		return nil, h.Contents, damaged("its sections end at byte %d of %d", offset, source.Size())
	}
	return r, h.Contents, nil
}

func readHeader(source *io.SectionReader) ([]byte, error) {
	preamble := make([]byte, min(source.Size(), preambleSize))
	if err := readAt(source, preamble, 0); err != nil {
		return nil, err
	}
	total, err := checkPreamble(preamble)
	switch {
	case err != nil:
		return nil, err
	case total > source.Size():
		return nil, cut(source.Size(), total)
	case total < source.Size():
		return nil, damaged("it has %d bytes, and should have %d", source.Size(), total)
	}
	size := binary.LittleEndian.Uint64(preamble[24:])
	if size > maxHeaderSize || Padded(preambleSize+int64(size)) > total {
		return nil, damaged("its header claims %d bytes, and the limit is %d", size, min(total, maxHeaderSize))
	}
	padded := make([]byte, Padded(preambleSize+int64(size))-preambleSize)
	if err := readAt(source, padded, preambleSize); err != nil {
		return nil, err
	}
	if checksum(0, preamble[16:], padded) != binary.LittleEndian.Uint32(preamble[12:]) {
		return nil, damaged("the checksum of its header is wrong")
	}
	return padded[:size], nil
}

// checkPreamble returns the size that the file claims.
func checkPreamble(preamble []byte) (int64, error) {
	switch known := min(len(preamble), len(Magic)); {
	case len(preamble) == 0:
		return 0, fmt.Errorf("%w: it is empty", errNotModule)
	case bytes.HasPrefix(preamble, []byte("version https://git-lfs")):
		return 0, fmt.Errorf("%w: it is a Git LFS pointer; fetch the file with git lfs pull", errNotModule)
	case string(preamble[:known]) != Magic[:known]:
		return 0, fmt.Errorf("%w: it starts with %q; trivet compile makes a module from a model", errNotModule, preamble[:known])
	case len(preamble) < preambleSize:
		return 0, fmt.Errorf("the module is cut short: it has only %d bytes", len(preamble))
	}
	if err := checkVersion(binary.LittleEndian.Uint32(preamble[8:]), Version); err != nil {
		return 0, err
	}
	return int64(min(binary.LittleEndian.Uint64(preamble[16:]), math.MaxInt64)), nil
}

// checkVersion accepts every version that a release up to the newest can have written.
func checkVersion(version, newest uint32) error {
	switch {
	case version == 0:
		return damaged("its format version is 0")
	case version > newest:
		return fmt.Errorf("the module has format version %d, and this release reads up to %d: upgrade Trivet, or compile it again", version, newest)
	}
	return nil
}

// Size returns the bytes in a section.
func (r *Reader) Size(number int) (int64, error) {
	if number < 0 || number >= len(r.sections) {
		return 0, damaged("it refers to section %d of %d", number, len(r.sections))
	}
	return r.sections[number].Size, nil
}

// Read returns a section. It refuses to do so twice, so that a small file cannot stand for much memory.
func (r *Reader) Read(number int) ([]byte, error) {
	size, err := r.Size(number)
	if err != nil {
		return nil, err
	}
	if r.taken[number] {
		return nil, damaged("it uses section %d twice", number)
	}
	r.taken[number] = true
	data, err := hostmem.Make(int(Padded(size)))
	if err != nil {
		return nil, err
	}
	return data[:size:size], r.ReadInto(data, []int{number})
}

// block is the part of a file under one checksum, and where to put it.
type block struct {
	dst    []byte
	offset int64
	crc    uint32
}

// ReadInto reads sections one after another into dst, each with its padding. Size has accepted their numbers.
func (r *Reader) ReadInto(dst []byte, numbers []int) error {
	const leastForAThread, mostThreads = 2 << 20, 8
	// Each thread has a contiguous share: two that touch one huge page would both clear it.
	shares := make([][]block, max(1, min(runtime.GOMAXPROCS(0), mostThreads, len(dst)/leastForAThread)))
	filled := 0
	for _, number := range numbers {
		entry := r.sections[number]
		for i, crc := range entry.CRCs {
			start := int64(i) * blockSize
			size, share := int(min(blockSize, Padded(entry.Size)-start)), &shares[filled*len(shares)/len(dst)]
			*share = append(*share, block{dst[filled:][:size], r.offsets[number] + start, crc})
			filled += size
		}
	}
	var group errgroup.Group
	for _, share := range shares[1:] {
		group.Go(func() error { return r.fill(share) })
	}
	return cmp.Or(r.fill(shares[0]), group.Wait())
}

// fill sums each piece as it arrives, while it is still in the cache.
func (r *Reader) fill(blocks []block) error {
	const pieceSize = 256 << 10
	for _, b := range blocks {
		crc, offset := uint32(0), b.offset
		for piece := range slices.Chunk(b.dst, pieceSize) {
			if err := readAt(r.source, piece, offset); err != nil {
				return err
			}
			crc, offset = checksum(crc, piece), offset+int64(len(piece))
		}
		if crc != b.crc {
			return damaged("the checksum of the %d bytes from byte %d is wrong", len(b.dst), b.offset)
		}
	}
	return nil
}

func readAt(source io.ReaderAt, dst []byte, offset int64) error {
	n, err := source.ReadAt(dst, offset)
	switch {
	case n == len(dst):
		return nil
	case errors.Is(err, io.EOF):
		return fmt.Errorf("the module was cut short at byte %d while it was being read", offset+int64(n))
	}
	return err
}

// FromBytes returns the source for a file that is in memory.
func FromBytes(data []byte) *io.SectionReader {
	return io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))
}

// FromStream reads exactly one file from a stream. Memory grows only as bytes arrive.
func FromStream(stream io.Reader) (*io.SectionReader, error) {
	preamble, err := io.ReadAll(io.LimitReader(stream, preambleSize))
	if err != nil {
		return nil, err
	}
	total, err := checkPreamble(preamble)
	if err != nil {
		return nil, err
	}
	data, err := hostmem.ReadAll(io.MultiReader(bytes.NewReader(preamble), io.LimitReader(stream, total-preambleSize)), 0)
	return FromBytes(data), err
}

// FromFile returns the source for an open file, which may be a pipe.
func FromFile(file fs.File) (*io.SectionReader, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if info.IsDir() { // Windows' own error would not say so
		return nil, errors.New("it is a directory")
	}
	if seekable, ok := file.(io.ReaderAt); ok && info.Mode().IsRegular() {
		return io.NewSectionReader(seekable, 0, info.Size()), nil
	}
	return FromStream(file)
}

// ReadFile calls read with the source for the file at path.
func ReadFile[T any](path string, read func(*io.SectionReader) (T, error)) (result T, err error) {
	file, err := os.Open(path)
	if err != nil {
		return result, errors.Unwrap(err) // callers name the path
	}
	defer file.Close()
	source, err := FromFile(file)
	if err != nil {
		return result, err
	}
	return read(source)
}

func cut(size, total int64) error {
	return fmt.Errorf("the module is cut short or damaged: it has %d of %d bytes", size, total)
}

func damaged(format string, args ...any) error {
	return fmt.Errorf("the module is damaged: "+format, args...)
}
