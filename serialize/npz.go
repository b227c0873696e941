package serialize

import (
	"archive/zip"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
)

// An archive may expand to npzAllowance plus npzMaxRatio times its size. Measured data stays far
// below that; the allowance is for masks and other arrays of mostly zeros.
const (
	npzAllowance = 256 << 20
	npzMaxRatio  = 100
	// deflateMaxRatio is the most that the format can achieve, so a larger claim is false.
	deflateMaxRatio = 1032
)

// maxNPZDirectory leaves room for maxArrays members with long names.
const maxNPZDirectory = 64 << 20

var errNPZDirectory = fmt.Errorf("the archive's list of members is over the limit of %d bytes", maxNPZDirectory)

// directoryReader bounds what package zip reads to open an archive, since it keeps every member that is listed.
type directoryReader struct {
	io.ReaderAt
	read   int
	opened bool
}

func (r *directoryReader) ReadAt(p []byte, offset int64) (int, error) {
	if !r.opened {
		if r.read += len(p); r.read > maxNPZDirectory {
			return 0, errNPZDirectory
		}
	}
	return r.ReaderAt.ReadAt(p, offset)
}

func indexNPZ(file *io.SectionReader) ([]storedArray, error) {
	source := &directoryReader{ReaderAt: file}
	archive, err := zip.NewReader(source, file.Size())
	if source.opened = true; errors.Is(err, errNPZDirectory) {
		return nil, err
	}
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) { // names never become paths here
		return nil, fmt.Errorf("the archive is damaged or cut short: %w", err)
	}
	if len(archive.File) > maxArrays {
		return nil, errTooManyArrays
	}
	if err := checkExpansion(archive, uint64(file.Size())); err != nil {
		return nil, err
	}
	// PyTorch's checkpoints are archives too.
	if slices.ContainsFunc(archive.File, func(member *zip.File) bool { return strings.HasSuffix(member.Name, ".pkl") }) {
		return nil, errPickle
	}
	var arrays []storedArray
	for _, member := range archive.File {
		// Folders and Finder's resource forks appear when people zip .npy files by hand.
		if member.FileInfo().IsDir() || strings.HasPrefix(member.Name, "__MACOSX/") && strings.Contains(member.Name, "/._") {
			continue
		}
		array, err := indexNPZMember(member)
		if err != nil {
			return nil, fmt.Errorf("member %q: %w", member.Name, err)
		}
		arrays = append(arrays, array)
	}
	return arrays, nil
}

// checkExpansion tests the sizes that an archive claims, before any is believed.
func checkExpansion(archive *zip.Reader, size uint64) error {
	limit := npzAllowance + npzMaxRatio*size
	var packed, expanded uint64
	for _, member := range archive.File {
		ratio := uint64(deflateMaxRatio)
		if member.Method == zip.Store {
			ratio = 1
		}
		if member.CompressedSize64 > size-packed || member.UncompressedSize64 > ratio*member.CompressedSize64 {
			return fmt.Errorf("member %q claims more bytes than the archive holds", member.Name)
		}
		packed += member.CompressedSize64
		if expanded += member.UncompressedSize64; expanded > limit {
			return fmt.Errorf("the archive expands past the limit of 256 MiB plus %d times its size: save it uncompressed, with numpy.savez", npzMaxRatio)
		}
	}
	return nil
}

func indexNPZMember(member *zip.File) (storedArray, error) {
	r, err := member.Open()
	if err != nil {
		return storedArray{}, err
	}
	defer r.Close()
	array, dataOffset, err := readNPYHeader(r, int64(member.UncompressedSize64))
	array.name = strings.TrimSuffix(member.Name, ".npy")
	array.fill = func(data []byte) error { return readNPZMember(member, dataOffset, data) }
	return array, err
}

func readNPZMember(member *zip.File, dataOffset int64, data []byte) error {
	r, err := member.Open()
	if err != nil {
		return err
	}
	defer r.Close()
	if _, err := io.CopyN(io.Discard, r, dataOffset); err != nil {
		return err
	}
	if _, err := io.ReadFull(r, data); err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, r) // the checksum is tested at the end of the member
	return err
}

func writeNPZ(w io.Writer, arrays []namedArray) error {
	archive := zip.NewWriter(w)
	for _, named := range arrays {
		if strings.ContainsRune(named.name, 0) {
			return fmt.Errorf("array %q: NumPy cuts names at a NUL: rename it", named.name)
		}
		// The date is zip's first, as in NumPy, so that the same arrays give the same bytes.
		header := zip.FileHeader{Name: named.name + ".npy", Modified: time.Date(1980, 1, 1, 0, 0, 0, 0, time.UTC)}
		member, err := archive.CreateHeader(&header)
		if err == nil {
			err = writeNPY(member, named.array)
		}
		if err != nil {
			return aboutArray(named.name, err)
		}
	}
	return archive.Close()
}
