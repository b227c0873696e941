package cuda

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/trivet/trivet/internal/elfview"
	"github.com/trivet/trivet/internal/gpudevice"
	"github.com/trivet/trivet/internal/gpudevice/catalog"
)

// arch is a compute capability, such as sm_90, or sm_90a with its suffix.
type arch struct {
	number int
	suffix string
}

var archPattern = regexp.MustCompile(`^sm_(\d{2,4})([af]?)$`)

// parseArch returns the zero arch for any other text.
func parseArch(name string) arch {
	parts := archPattern.FindStringSubmatch(name)
	if parts == nil {
		return arch{}
	}
	number, _ := strconv.Atoi(parts[1]) // it is a few digits
	return arch{number, parts[2]}
}

func (a arch) String() string { return "sm_" + strconv.Itoa(a.number) + a.suffix }

// tegras are the GPUs that share machine code with no other of their generation, in either direction.
var tegras = []int{53, 62, 72, 87, 101}

// fits reports whether code for a runs on a device. Machine code runs on later devices of its own
// generation, and PTX on all later ones. The suffix f keeps code to its generation, and a to one device.
func (a arch) fits(device arch, ptx bool) bool {
	if a.suffix == "a" || !ptx && (slices.Contains(tegras, a.number) || slices.Contains(tegras, device.number)) {
		return a.number == device.number
	}
	return a.number > 0 && a.number <= device.number && (a.number/10 == device.number/10 || ptx && a.suffix == "")
}

// targetFor falls back on an earlier GPU of its generation, and then on PTX, for a device that is newer than the catalog.
func targetFor(device gpudevice.Info) string {
	var targets []string
	for number := range catalog.NVIDIA {
		targets = append(targets, "cuda:"+arch{number: number}.String())
	}
	for _, number := range catalog.PTX {
		targets = append(targets, ptxPrefix+strconv.Itoa(number))
	}
	if best := pick(device, targets); best >= 0 {
		return targets[best]
	}
	return ""
}

const ptxPrefix = "cuda:compute_"

// pick takes the newest machine code that fits, or else the newest PTX.
func pick(device gpudevice.Info, targets []string) int {
	best, newest := -1, 0
	for _, prefix := range []string{"cuda:sm_", ptxPrefix} {
		for i, target := range targets {
			number, isOfKind := strings.CutPrefix(target, prefix)
			if a := parseArch("sm_" + number); isOfKind && a.fits(parseArch(device.Arch), prefix == ptxPrefix) && a.number > newest {
				best, newest = i, a.number
			}
		}
		if best >= 0 {
			break
		}
	}
	return best
}

// image is a module's code. The driver takes it with no length, so it is checked to be whole first.
type image struct {
	code []byte
	form string
	arch arch // zero if the driver chooses among several
}

// The forms of code.
const (
	formPTX    = "PTX"
	formCubin  = "the cubin"
	formFatbin = "the fat binary"
	formSource = "CUDA source"
)

const fatbinMagic = "\x50\xed\x55\xba"

var ptxTarget = regexp.MustCompile(`(?m)^\s*\.target\s[^\n]*?\b(sm_\w+)`)

func readBinary(format string, code []byte) (*image, error) {
	switch {
	case elfview.Is(code):
		a, err := cubinArch(code)
		return &image{code, formCubin, a}, err
	case bytes.HasPrefix(code, []byte(fatbinMagic)):
		return &image{code: code, form: formFatbin}, checkFatbin(code)
	case format == "cuda": // TVM v0.26 can store source, for its loader to compile
		return &image{code: code, form: formSource}, nil
	}
	// The driver reads PTX as ASCII, and an editor on Windows may have marked it as UTF-8.
	code = bytes.TrimPrefix(code, []byte("\ufeff"))
	target := ptxTarget.FindSubmatch(code)
	if target == nil {
		return nil, errors.New("the code is not a cubin, a fat binary or PTX with a .target line")
	}
	if bytes.Count(code, []byte("{")) > bytes.Count(code, []byte("}")) && !bytes.HasSuffix(bytes.TrimRight(code, "\x00 \t\r\n"), []byte("}")) {
		return nil, errors.New("the PTX is cut short: it ends inside a function")
	}
	return &image{code, formPTX, parseArch(string(target[1]))}, nil
}

func cubinArch(code []byte) (arch, error) {
	file, err := elfview.Parse(code)
	if err != nil {
		return arch{}, fmt.Errorf("read cubin: %w", err)
	}
	if machine := elf.Machine(file.Header.Machine); machine != elf.EM_CUDA {
		return arch{}, fmt.Errorf("read cubin: the ELF file is for %v, not for an NVIDIA GPU", machine)
	}
	flags := file.Header.Flags
	if file.Header.Ident[elf.EI_ABIVERSION] >= 8 { // CUDA 13 moved the number up a byte
		flags >>= 8
	}
	return arch{number: int(uint8(flags))}, nil
}

func checkFatbin(code []byte) error {
	const headerSize = 16
	if len(code) >= headerSize {
		header, body := uint64(binary.LittleEndian.Uint16(code[6:])), binary.LittleEndian.Uint64(code[8:])
		if size := uint64(len(code)); header <= size && body <= size-header {
			return nil
		}
	}
	return errors.New("the fat binary is damaged or cut short")
}

func (*image) Kernels() []string { return nil }

func (*image) Layout(string) *gpudevice.Layout { return nil }

func (i *image) Locate(_ string, device *gpudevice.Device) (gpudevice.Location, error) {
	switch {
	case i.form == formSource:
		return gpudevice.Location{}, errors.New("the module holds CUDA source, and loading compiles nothing: have TVM save it as ptx or cubin")
	case i.arch == arch{}:
		return gpudevice.Location{Code: i.code, Label: i.form}, nil
	case !i.arch.fits(parseArch(device.Arch), i.form == formPTX):
		return gpudevice.Location{}, vendor.Mismatch([]string{i.arch.String()}, device.ID(), device.Info)
	}
	return gpudevice.Location{Code: i.code, Label: fmt.Sprintf("%s for %v", i.form, i.arch)}, nil
}
