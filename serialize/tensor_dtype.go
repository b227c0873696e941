package serialize

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/trivet/trivet/internal/dltensor"
	"github.com/trivet/trivet/ndarray"
)

// ErrNeedTVMRelease is the error of a dtype whose code depends on the TVM release, when none was named.
var ErrNeedTVMRelease = errors.New("name the TVM release, such as v0.19.0, with serialize.WithTVMRelease")

// tvmRelease orders TVM's releases: 19 is v0.19, and 1002 would be v1.2.
type tvmRelease int

const (
	unknownRelease   tvmRelease = 0
	firstDLPackCodes tvmRelease = 21 // codes from 6 up became DLPack's
	firstDLPackBool  tvmRelease = 23
)

func parseTVMRelease(text string) (tvmRelease, error) {
	if text == "" {
		return unknownRelease, nil
	}
	parts := strings.Split(strings.TrimPrefix(strings.ToLower(strings.TrimSpace(text)), "v"), ".")
	if len(parts) >= 2 {
		major, majorErr := strconv.ParseUint(parts[0], 10, 8)
		minor, minorErr := strconv.ParseUint(parts[1], 10, 8)
		if majorErr == nil && minorErr == nil && major+minor > 0 {
			return tvmRelease(1000*major + minor), nil
		}
	}
	return 0, fmt.Errorf("%q is not a TVM release: want one like v0.19.0", text)
}

// The meanings of 8-bit types' codes, before and after TVM took DLPack's.
var (
	oldByteCodes = map[uint8]elementType{6: float8E4M3FN, 7: float8E5M2}
	newByteCodes = map[uint8]elementType{
		6: nativeElement(ndarray.Bool), 7: foreignElement("float8_e3m4"), 8: foreignElement("float8_e4m3"),
		9: foreignElement("float8_e4m3b11fnuz"), 10: float8E4M3FN, 11: foreignElement("float8_e4m3fnuz"),
		12: float8E5M2, 13: foreignElement("float8_e5m2fnuz"), 14: foreignElement("float8_e8m0fnu"),
	}
)

// element returns what t means in a file that this release wrote.
func (r tvmRelease) element(t dltensor.DType) elementType {
	after, isByteCode := newByteCodes[t.Code]
	if !isByteCode || t.Bits != 8 || t.Lanes != 1 {
		if dtype, err := t.Element(); err == nil {
			return nativeElement(dtype)
		}
		return foreignElement(t.String())
	}
	before, changed := oldByteCodes[t.Code]
	switch {
	case !changed || r >= firstDLPackCodes:
		return after
	case r != unknownRelease:
		return before
	}
	return elementType{
		name: before.name + " or " + after.name,
		unreadable: fmt.Errorf("dtype code %d is %s before TVM v0.21 and %s since, and the file does not say which: %w",
			t.Code, before.name, after.name, ErrNeedTVMRelease),
	}
}

// code returns how this release spells dtype.
func (r tvmRelease) code(dtype ndarray.DType) (dltensor.DType, error) {
	switch {
	case dtype != ndarray.Bool || r >= firstDLPackBool:
		return dltensor.DTypeOf(dtype), nil
	case r != unknownRelease:
		return dltensor.OldBool, nil
	}
	return dltensor.DType{}, fmt.Errorf("TVM changed its code for bool in v0.23: %w", ErrNeedTVMRelease)
}
