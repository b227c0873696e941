package trial

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/serialize"
)

// Arrays are a call's inputs or outputs, by name.
type Arrays map[string]*ndarray.NDArray

// String gives the types and shapes.
func (a Arrays) String() string {
	var types []string
	for _, name := range slices.Sorted(maps.Keys(a)) {
		types = append(types, fmt.Sprintf("%q %v%v", name, a[name].DType(), a[name].Shape()))
	}
	return strings.Join(types, ", ")
}

// MarshalBinary lets a call travel to another process.
func (a Arrays) MarshalBinary() ([]byte, error) {
	var file bytes.Buffer
	err := serialize.WriteArrays(&file, serialize.Safetensors, a)
	return file.Bytes(), err
}

// UnmarshalBinary is the inverse of MarshalBinary.
func (a *Arrays) UnmarshalBinary(data []byte) error {
	file, err := serialize.OpenArrays(bytes.NewReader(data), int64(len(data)))
	if err == nil {
		*a, err = file.ReadAll()
	}
	return err
}
