// Package container reads and writes the envelope of Trivet's own files: a preamble, a MessagePack header
// and sections. A checksum covers every byte, and a section is read and checked only when asked for.
//
//	offset  0  magic
//	        8  uint32 format version
//	       12  uint32 CRC-32C of the rest of the preamble, the header and its padding
//	       16  uint64 bytes in the file
//	       24  uint64 bytes in the header
//	       32  header, then each section in order, each padded with zeros to a multiple of Alignment
package container

import "hash/crc32"

// Magic starts every file. Its first and last bytes do not survive a transfer as text.
const Magic = "\x89TRIVET\n"

// Version numbers the envelope, plans and the kernels' calling convention together. It is the newest that this
// release reads.
const Version = 2

// Alignment divides the offset of every section.
const Alignment = 256

const (
	preambleSize  = 32
	maxHeaderSize = 64 << 20
	blockSize     = 1 << 20 // bytes under one checksum, so that threads can share a large section
)

var zeros [Alignment]byte

type header[T any] struct {
	Kind     string
	Sections []section
	Contents T
}

type section struct {
	Size int64
	CRCs []uint32 // of each block of the section and its padding
}

// Padded rounds a size up to a multiple of Alignment.
func Padded(size int64) int64 { return (size + Alignment - 1) &^ (Alignment - 1) }

func blockCount(size int64) int { return int((size + blockSize - 1) / blockSize) }

func padding(size int64) []byte { return zeros[:Padded(size)-size] }

// checksum continues crc over parts.
func checksum(crc uint32, parts ...[]byte) uint32 {
	for _, part := range parts {
		crc = crc32.Update(crc, crc32.MakeTable(crc32.Castagnoli), part)
	}
	return crc
}
