package codeobject

import (
	"bytes"
	"compress/zlib"
	"crypto/md5"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/zstd"

	"github.com/trivet/trivet/internal/hostmem"
)

const compressedMagic = "CCOB"

// Compression describes a compressed bundle.
type Compression struct {
	Version          int    // 1 to 3
	Method           string // "zlib" or "zstd"
	Size             int    // header included
	UncompressedSize int
	Hash             uint64 // the start of the plain bundle's MD5
}

// The bundles of one file may expand to maxExpansion times its size, and to maxExpanded bytes.
// Code for a dozen similar processors shrinks less than a hundredfold.
const (
	maxExpansion = 512
	maxExpanded  = 16 << 30
)

// expand returns the plain bundle inside the compressed one at the start of data.
func expand(data []byte, budget uint64) ([]byte, *Compression, error) {
	header, stream, err := readCompressedHeader(data)
	if err != nil {
		return nil, nil, err
	}
	if header.expanded > budget {
		return nil, nil, fmt.Errorf("the bundle claims to expand to %d bytes; the limit is %d times the file's size and %d GiB",
			header.expanded, maxExpansion, maxExpanded>>30)
	}
	if err := hostmem.Check(int(header.expanded)); err != nil {
		return nil, nil, fmt.Errorf("expand the bundle: %w", err)
	}
	info := &Compression{Version: header.version, UncompressedSize: int(header.expanded), Hash: header.hash}
	var plain []byte
	var used int
	switch header.method {
	case 0:
		info.Method = "zlib"
		plain, used, err = inflate(stream, info.UncompressedSize)
	case 1:
		info.Method = "zstd"
		plain, used, err = unzstd(stream, info.UncompressedSize)
	default:
		return nil, nil, fmt.Errorf("the bundle has compression method %d: want 0 (zlib) or 1 (zstd)", header.method)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("the bundle's %s stream is damaged or cut short: %w", info.Method, err)
	}
	if header.version > 1 {
		used = len(stream)
	}
	info.Size = header.size + used
	sum := md5.Sum(plain)
	if len(plain) != info.UncompressedSize || binary.LittleEndian.Uint64(sum[:]) != info.Hash {
		return nil, nil, errors.New("the compressed bundle is damaged: its size or hash is not the one in its header")
	}
	return plain, info, nil
}

type compressedHeader struct {
	version, method, size int
	expanded, hash        uint64
}

// readCompressedHeader also returns the stream, which in version 1 runs to the end of data.
func readCompressedHeader(data []byte) (compressedHeader, []byte, error) {
	const longest = 32 // and no stream is short enough to make a whole bundle shorter
	if len(data) < longest {
		return compressedHeader{}, nil, errors.New("the compressed bundle is cut short")
	}
	le := binary.LittleEndian
	h := compressedHeader{version: int(le.Uint16(data[4:])), method: int(le.Uint16(data[6:]))}
	total := uint64(len(data))
	switch h.version {
	case 1:
		h.size, h.expanded = 20, uint64(le.Uint32(data[8:]))
	case 2:
		h.size, total, h.expanded = 24, uint64(le.Uint32(data[8:])), uint64(le.Uint32(data[12:]))
	case 3:
		h.size, total, h.expanded = 32, le.Uint64(data[8:]), le.Uint64(data[16:])
	default:
		return h, nil, fmt.Errorf("the bundle is compressed in version %d, and 1 to 3 are known: "+
			"build it with --no-offload-compress", h.version)
	}
	if total < uint64(h.size) || total > uint64(len(data)) {
		return h, nil, fmt.Errorf("the compressed bundle is damaged or cut short: it has %d of its %d bytes", len(data), total)
	}
	h.hash = le.Uint64(data[h.size-8:])
	return h, data[h.size:total], nil
}

// readExpanded reads one byte past size, to notice a stream that is too long.
func readExpanded(r io.Reader, size int) ([]byte, error) {
	return hostmem.ReadAll(io.LimitReader(r, int64(size)+1), size)
}

func inflate(stream []byte, size int) (plain []byte, used int, err error) {
	source := bytes.NewReader(stream)
	reader, err := zlib.NewReader(source)
	if err != nil {
		return nil, 0, err
	}
	plain, err = readExpanded(reader, size)
	return plain, len(stream) - source.Len(), err
}

func unzstd(stream []byte, size int) (plain []byte, used int, err error) {
	if used, err = zstdFrameSize(stream); err != nil {
		return nil, 0, err
	}
	// The decoder allocates the window that the frame asks for. Compressors round it up to a power of two.
	window := uint64(max(2*size, 8<<20))
	reader, err := zstd.NewReader(bytes.NewReader(stream[:used]),
		zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(window))
	if err != nil {
		return nil, 0, err
	}
	defer reader.Close()
	plain, err = readExpanded(reader, size)
	return plain, used, err
}

// zstdFrameSize walks the blocks of one frame: in version 1 nothing else says where the bundle ends.
func zstdFrameSize(stream []byte) (int, error) {
	const blockHeaderSize, repeatedByte, checksumSize = 3, 1, 4
	var header zstd.Header
	if err := header.Decode(stream); err != nil {
		return 0, err
	}
	end := header.HeaderSize
	for last := false; !last; {
		if end+blockHeaderSize > len(stream) {
			return 0, io.ErrUnexpectedEOF
		}
		block := int(stream[end]) | int(stream[end+1])<<8 | int(stream[end+2])<<16
		size := block >> 3
		if block>>1&3 == repeatedByte {
			size = 1
		}
		end, last = end+blockHeaderSize+size, block&1 != 0
	}
	if header.HasCheckSum {
		end += checksumSize
	}
	if end > len(stream) {
		return 0, io.ErrUnexpectedEOF
	}
	return end, nil
}
