package serialize

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/trivet/trivet/internal/shadermap"
	"github.com/trivet/trivet/internal/tvmstream"
)

// DeviceCode is what TVM stores of a ROCm, CUDA or Vulkan module: as one stream, or as a code file and a sidecar.
//
// One that was read is written in the variant it came in, byte for byte. A new one is written in the
// variant that most TVM releases read: that of v0.6, or of v0.21 if a function has ArgExtraTags.
type DeviceCode struct {
	Format    string         // such as "hsaco", "ptx", "cubin" or "vulkan"
	Functions []FunctionInfo // in the order stored
	Code      []byte         // what the code file holds

	variant tableVariant
}

// FunctionInfo says how to call a kernel.
type FunctionInfo struct {
	Name string
	// ArgTypes has the kernel's parameters as TVM spells them, such as "handle" or "int32".
	ArgTypes []string
	// LaunchTags names what follows the parameters in a call, such as "blockIdx.x" for the grid's width.
	LaunchTags []string
	// ArgExtraTags is empty, or has a tag for each parameter: 0, or TensorMapTag.
	ArgExtraTags []int32
}

// TensorMapTag marks a parameter that is a CUDA tensor map.
const TensorMapTag = 1

// tableVariant is a way of writing function tables, named for the release that began it.
type tableVariant uint8

const (
	tableV06  tableVariant = iota // the tags' key is thread_axis_tags
	tableV08                      // it is launch_param_tags
	tableV021                     // a fourth field, arg_extra_tags
	tableV024                     // other white space, and each shader in a string
)

// Limits on a function table, far above real use.
const (
	maxFunctions    = 1 << 20
	maxFunctionArgs = 1 << 16 // with the launch tags
	maxTableArgs    = 1 << 22 // of all functions together
)

var (
	errTooManyFunctions = fmt.Errorf("there are more functions than the limit of %d", maxFunctions)
	errTooManyArgs      = fmt.Errorf("there are more arguments than the limit of %d for a function, or %d in all", maxFunctionArgs, maxTableArgs)
)

func (f FunctionInfo) argCount() int { return len(f.ArgTypes) + len(f.LaunchTags) }

func (d *DeviceCode) variantToWrite() tableVariant {
	if slices.ContainsFunc(d.Functions, func(f FunctionInfo) bool { return len(f.ArgExtraTags) > 0 }) {
		return max(d.variant, tableV021)
	}
	return d.variant
}

// Validate reports what would keep d from being read back once written.
func (d *DeviceCode) Validate() error {
	if len(d.Code) == 0 {
		return errors.New("there is no code")
	}
	return d.validateTable()
}

func (d *DeviceCode) validateTable() error {
	if len(d.Functions) > maxFunctions {
		return fmt.Errorf("there are %d functions, and the limit is %d", len(d.Functions), maxFunctions)
	}
	seen, args := make(map[string]bool, len(d.Functions)), 0
	for _, f := range d.Functions {
		switch args += f.argCount(); {
		case f.Name == "" || strings.ContainsAny(f.Name, "\x00\x01"):
			return fmt.Errorf("%q cannot be the name of a function", f.Name)
		case seen[f.Name]:
			return fmt.Errorf("function %q is listed twice", f.Name)
		case f.argCount() > maxFunctionArgs:
			return fmt.Errorf("function %q has more than %d arguments", f.Name, maxFunctionArgs)
		case args > maxTableArgs:
			return errTooManyArgs
		case len(f.ArgExtraTags) != 0 && len(f.ArgExtraTags) != len(f.ArgTypes):
			return fmt.Errorf("function %q has %d arguments but %d extra tags", f.Name, len(f.ArgTypes), len(f.ArgExtraTags))
		case slices.ContainsFunc(f.ArgExtraTags, func(tag int32) bool { return tag != 0 && tag != TensorMapTag }):
			return fmt.Errorf("function %q has the extra tags %v: want 0 or 1 for each", f.Name, f.ArgExtraTags)
		}
		seen[f.Name] = true
	}
	return nil
}

// ReadDeviceCode reads a module stream of any TVM release, and leaves r just after it.
func ReadDeviceCode(r io.Reader) (*DeviceCode, error) {
	size := int64(-1)
	if sized, ok := r.(interface{ Len() int }); ok {
		size = int64(sized.Len())
	}
	source := &rewinder{source: r}
	stream := tvmstream.NewReader(source, size)
	d := &DeviceCode{Format: stream.Text()}
	const smallestFunction = 32
	count := stream.Count(smallestFunction)
	if count > maxFunctions {
		stream.Failf("there are %d functions, and the limit is %d", count, maxFunctions)
	}
	for i, args := 0, 0; i < count && stream.Err() == nil; i++ {
		f := readFunction(stream)
		if args += f.argCount(); args > maxTableArgs {
			stream.Failf("%w", errTooManyArgs)
		}
		if i == 0 && stream.Err() == nil && source.atExtraTags(len(f.ArgTypes), d.hasShaders()) {
			d.variant = tableV021
		}
		if d.variant == tableV021 {
			f.ArgExtraTags = readArgs(stream, 4, stream.Int32)
		}
		d.Functions = append(d.Functions, f)
	}
	d.dateByTags()
	if d.hasShaders() {
		d.readShaders(stream)
	} else {
		d.Code = stream.Bytes()
	}
	err := stream.Err()
	if err == nil {
		err = d.Validate()
	}
	if err != nil {
		return nil, fmt.Errorf("read a device module's stream: %w", err)
	}
	return d, nil
}

// hasShaders reports whether a stream holds the code as a map of shaders, and not as a string.
func (d *DeviceCode) hasShaders() bool { return d.Format == shadermap.Format }

func (d *DeviceCode) readShaders(stream *tvmstream.Reader) {
	shaders, wrapped := shadermap.Read(stream)
	switch {
	case !wrapped:
		d.variant = min(d.variant, tableV021)
	case d.variant < tableV021:
		stream.Failf("the shaders are stored as from TVM v0.24, and the function table as before v0.21")
	default:
		d.variant = tableV024
	}
	d.Code = shadermap.File(shaders)
}

func readFunction(stream *tvmstream.Reader) FunctionInfo {
	key, name := stream.Text(), stream.Text()
	if key != name {
		stream.Failf("function %.100q is listed as %.100q, so the data is damaged or is not a device module", name, key)
	}
	f := FunctionInfo{Name: name}
	f.ArgTypes = readArgs(stream, 4, func() string { return argTypeName(stream.DType()) })
	f.LaunchTags = readArgs(stream, 8, stream.Text)
	return f
}

// readArgs reads a vector that has an element, of at least elementSize bytes, for each argument of a function.
func readArgs[T any](stream *tvmstream.Reader, elementSize int, element func() T) (elements []T) {
	count := stream.Count(elementSize)
	if count > maxFunctionArgs {
		stream.Failf("%w", errTooManyArgs)
	}
	for len(elements) < count && stream.Err() == nil {
		elements = append(elements, element())
	}
	return elements
}

// dateByTags narrows down which release wrote a stream, so that its sidecar is the one that release writes.
func (d *DeviceCode) dateByTags() {
	for _, f := range d.Functions {
		for _, tag := range f.LaunchTags {
			if strings.HasPrefix(tag, "tir.") {
				d.variant = max(d.variant, tableV08)
			} else if strings.HasPrefix(tag, "tirx.") && d.variant == tableV021 {
				d.variant = tableV024
			}
		}
	}
}

// rewinder can look a few bytes ahead.
type rewinder struct {
	source io.Reader
	ahead  []byte
}

func (r *rewinder) Read(p []byte) (int, error) {
	if len(r.ahead) == 0 {
		return r.source.Read(p)
	}
	n := copy(p, r.ahead)
	r.ahead = r.ahead[n:]
	return n, nil
}

// atExtraTags tells whether functions have the fourth field, which nothing in a stream declares. Next
// comes either that field, whose length is zero or args and whose first byte is 0 or 1; or a name or
// the code, which is not empty and starts with neither. So this never looks past the module's end.
//
// Shaders begin with their count and the length of a name, which is not zero, as the tags of their kernels all are.
func (r *rewinder) atExtraTags(args int, beforeShaders bool) bool {
	next := make([]byte, 9, 12)
	if beforeShaders {
		next = next[:12]
	}
	n, _ := io.ReadFull(r.source, next) // the stream meets any error again when it reads on
	r.ahead = next[:n]
	length := binary.LittleEndian.Uint64(next)
	if beforeShaders && length != 0 {
		return length == uint64(args) && binary.LittleEndian.Uint32(next[8:]) == 0
	}
	return length == 0 || length == uint64(args) && next[8] <= TensorMapTag
}

// Write writes the module stream: format, function table, code.
func (d *DeviceCode) Write(w io.Writer) error {
	if err := d.Validate(); err != nil {
		return err
	}
	types := make([][]tvmstream.DType, len(d.Functions))
	for i, f := range d.Functions {
		for _, name := range f.ArgTypes {
			t, ok := parseArgType(name)
			if !ok {
				return fmt.Errorf("function %q has an argument of type %q, which no kernel takes", f.Name, name)
			}
			types[i] = append(types[i], t)
		}
	}
	var shaders []shadermap.Shader
	if d.hasShaders() {
		var err error
		if shaders, err = shadermap.Parse(d.Code); err != nil {
			return err
		}
	}
	withExtraTags := d.variantToWrite() >= tableV021
	stream := tvmstream.NewWriter(w)
	stream.Text(d.Format)
	stream.Count(len(d.Functions))
	for i, f := range d.Functions {
		stream.Text(f.Name)
		stream.Text(f.Name)
		tvmstream.WriteVector(stream, types[i], stream.DType)
		stream.Texts(f.LaunchTags)
		if withExtraTags {
			tvmstream.WriteVector(stream, f.ArgExtraTags, stream.Int32)
		}
	}
	if d.hasShaders() {
		shadermap.Write(stream, shaders, d.variant == tableV024)
	} else {
		stream.Bytes(d.Code)
	}
	return stream.Err()
}

// argTypeBases names the type codes that mean the same in every release. Others keep their number.
var argTypeBases = []string{"int", "uint", "float", "handle", "bfloat"}

var (
	argTypesWithoutBits = map[string]tvmstream.DType{
		"handle": {Code: 3, Bits: 64, Lanes: 1},
		"bool":   {Code: 1, Bits: 1, Lanes: 1},
		"int":    {Code: 0, Bits: 32, Lanes: 1},
		"uint":   {Code: 1, Bits: 32, Lanes: 1},
		"float":  {Code: 2, Bits: 32, Lanes: 1},
	}
	argTypePattern = regexp.MustCompile(`^(?:([a-z]+)|custom\[(\d+)\])(\d+)(?:x(\d+))?$`)
)

func argTypeName(t tvmstream.DType) string {
	for _, name := range []string{"handle", "bool"} {
		if t == argTypesWithoutBits[name] {
			return name
		}
	}
	name := fmt.Sprintf("custom[%d]%d", t.Code, t.Bits)
	if int(t.Code) < len(argTypeBases) {
		name = argTypeBases[t.Code] + strconv.Itoa(int(t.Bits))
	}
	if t.Lanes != 1 {
		name += "x" + strconv.Itoa(int(t.Lanes))
	}
	return name
}

func parseArgType(name string) (tvmstream.DType, bool) {
	if t, ok := argTypesWithoutBits[name]; ok {
		return t, true
	}
	parts := argTypePattern.FindStringSubmatch(name)
	if parts == nil {
		return tvmstream.DType{}, false
	}
	if parts[1] != "" {
		parts[2] = strconv.Itoa(slices.Index(argTypeBases, parts[1]))
	}
	if parts[4] == "" {
		parts[4] = "1"
	}
	code, codeErr := strconv.ParseUint(parts[2], 10, 8)
	bits, bitsErr := strconv.ParseUint(parts[3], 10, 8)
	lanes, lanesErr := strconv.ParseUint(parts[4], 10, 16)
	return tvmstream.DType{Code: uint8(code), Bits: uint8(bits), Lanes: uint16(lanes)}, errors.Join(codeErr, bitsErr, lanesErr) == nil
}
