package serialize

import (
	"errors"
	"fmt"
	"io"

	"github.com/trivet/trivet/internal/dltensor"
	"github.com/trivet/trivet/internal/tvmstream"
	"github.com/trivet/trivet/ndarray"
)

const (
	tvmTensorMagic = 0xDD5E40F096B4A13F
	tvmParamsMagic = 0xF7E58D4F05049CB7
	// minTVMTensor is the size of a record with no axes and no data.
	minTVMTensor = 40
	// maxLossReports keeps the error short when a whole model was saved with data missing.
	maxLossReports = 8
)

// ErrDataMissing is the error of reading a tensor of which TVM saved only a part.
var ErrDataMissing = errors.New("TVM saved the tensor with data missing")

func indexTVM(file *io.SectionReader, format ArrayFormat, release tvmRelease) ([]storedArray, error) {
	names, offset := []string{""}, int64(0)
	if format == TVMParams {
		r := tvmstream.NewReader(file, file.Size())
		if names = readTVMParamNames(r); r.Err() != nil {
			return nil, r.Err()
		}
		offset = r.Offset()
	}
	arrays := make([]storedArray, len(names))
	var losses []error
	for i, name := range names {
		rest := io.NewSectionReader(file, offset, file.Size()-offset)
		r := tvmstream.NewReader(rest, rest.Size())
		record := readTVMRecord(r)
		if r.Err() != nil {
			return nil, aboutArray(name, fmt.Errorf("the tensor that starts at byte %d: %w", offset, r.Err()))
		}
		arrays[i] = storedArray{name: name, shape: record.shape, element: release.element(record.dtype), fill: fillFromSection(rest, r.Offset())}
		offset += r.Offset() + record.dataSize
		if loss := record.loss(); loss != nil {
			losses = append(losses, aboutArray(name, loss))
		} else if err := arrays[i].checkSize(record.dataSize); err != nil {
			return nil, aboutArray(name, err)
		}
	}
	if len(losses) > maxLossReports {
		losses = append(losses[:maxLossReports], fmt.Errorf("and %d more", len(losses)-maxLossReports))
	}
	if offset != file.Size() {
		return nil, fmt.Errorf("%d bytes follow the last tensor", file.Size()-offset)
	}
	return arrays, errors.Join(losses...)
}

func readTVMParamNames(r *tvmstream.Reader) []string {
	r.Raw(16) // the magic and a reserved word
	count := r.Count(8 + minTVMTensor)
	if count > maxArrays {
		r.Failf("%w", errTooManyArrays)
		return nil
	}
	names := make([]string, count)
	for i := range names {
		names[i] = r.Text()
	}
	if tensors := r.Count(minTVMTensor); tensors != count {
		r.Failf("there are %d names but %d tensors", count, tensors)
	}
	return names
}

// tvmRecord is what comes before a tensor's data.
type tvmRecord struct {
	dtype    dltensor.DType
	shape    []int
	dataSize int64
}

func readTVMRecord(r *tvmstream.Reader) (record tvmRecord) {
	if r.Uint64() != tvmTensorMagic {
		r.Failf("it lacks a tensor's magic number")
	}
	r.Uint64() // reserved
	if device, _ := r.Int32(), r.Int32(); device != dltensor.CPU {
		r.Failf("its device type is %d, but TVM saves tensors from the CPU only", device)
	}
	rank := r.Int32()
	if rank < 0 || rank > ndarray.MaxRank {
		r.Failf("it has %d axes: the limit is %d", rank, ndarray.MaxRank)
		return record
	}
	record.dtype = dltensor.DType(r.DType())
	record.shape = make([]int, rank)
	for axis := range record.shape {
		record.shape[axis] = int(r.Int64())
	}
	record.dataSize = int64(r.Count(1))
	return record
}

// loss recognises the two ways in which TVM drops data when it saves.
func (t tvmRecord) loss() error {
	const vectorAdvice = "it leaves out all but one lane of a vector type, so save the lanes as an axis"
	count, err := ndarray.ByteSize(ndarray.Uint8, t.shape...)
	oneLane := int64(count) * int64((int(t.dtype.Bits)+7)/8)
	switch {
	case err != nil || count == 0:
		return nil //nolint:nilerr // checkSize reports a bad shape
	case t.dtype.Lanes > 1 && t.dataSize == oneLane:
		return fmt.Errorf("%w (%d of %d bytes): %s", ErrDataMissing, t.dataSize, oneLane*int64(t.dtype.Lanes), vectorAdvice)
	case t.dtype.Bits < 8 && t.dataSize == 0:
		return fmt.Errorf("%w (0 of %d bytes): v0.6 writes no data for bool, so save it as uint8", ErrDataMissing, oneLane)
	}
	return nil
}

func writeTVMTensor(sink io.Writer, a *ndarray.NDArray, release tvmRelease) error {
	dtype, err := release.code(a.DType())
	if err != nil {
		return err
	}
	w := tvmstream.NewWriter(sink)
	w.Uint64(tvmTensorMagic)
	w.Uint64(0)
	w.Int32(dltensor.CPU)
	w.Int32(0)
	w.Int32(int32(a.Rank()))
	w.DType(tvmstream.DType(dtype))
	for _, extent := range a.Shape() {
		w.Int64(int64(extent))
	}
	w.Count(a.ByteSize())
	if w.Err() != nil {
		return w.Err()
	}
	return writeElements(sink, a)
}

func writeTVMParams(sink io.Writer, arrays []namedArray, release tvmRelease) error {
	w := tvmstream.NewWriter(sink)
	w.Uint64(tvmParamsMagic)
	w.Uint64(0)
	tvmstream.WriteVector(w, arrays, func(named namedArray) { w.Text(named.name) })
	w.Count(len(arrays))
	if w.Err() != nil {
		return w.Err()
	}
	for _, named := range arrays {
		if err := writeTVMTensor(sink, named.array, release); err != nil {
			return aboutArray(named.name, err)
		}
	}
	return nil
}
