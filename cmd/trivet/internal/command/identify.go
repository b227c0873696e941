// Package command does the work of the trivet command: it reads sources and inputs, and checks, times and
// describes what was compiled.
package command

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/trivet/trivet/internal/container"
	"github.com/trivet/trivet/internal/elfview"
	"github.com/trivet/trivet/internal/shadermap"
	"github.com/trivet/trivet/serialize"
)

// Kind is a kind of file that Trivet reads.
type Kind string

// The kinds of file.
const (
	Module     Kind = "Trivet module"
	Model      Kind = "ONNX model"
	Spec       Kind = "operator spec"
	Arrays     Kind = "file of arrays"
	Binary     Kind = "ELF file"
	Bundle     Kind = "offload bundle"
	CUDACode   Kind = "file of CUDA code"
	VulkanCode Kind = "file of Vulkan shaders"
	TVMStream  Kind = "TVM module stream"
	Sidecar    Kind = "TVM sidecar"
	Records    Kind = "file of tuning records"
	unknownYet Kind = ""
)

var kindsByExtension = map[string]Kind{
	"trivet": Module, "cpu": Module, "onnx": Model, "json": Spec, "so": Binary, "hsaco": Binary, "hipfb": Bundle,
	"ptx": CUDACode, "cubin": CUDACode, "vulkan": VulkanCode,
	"npy": Arrays, "npz": Arrays, "safetensors": Arrays, "ndarray": Arrays, "params": Arrays,
}

// Identify tells what a file is by its first bytes or, failing that, by its extension, so that the reader of a
// damaged file is the one to say what is wrong with it.
func Identify(path string) (Kind, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return "", err
	}
	if !info.Mode().IsRegular() {
		return "", fmt.Errorf("%s is not a regular file", path)
	}
	head, err := io.ReadAll(io.LimitReader(file, 4096))
	if err != nil {
		return "", err
	}
	if kind := kindByMagic(head); kind != unknownYet {
		return kind, nil
	}
	if strings.HasSuffix(strings.ToLower(path), ".tvm_meta.json") {
		return Sidecar, nil
	}
	if kind, ok := kindsByExtension[extension(path)]; ok {
		return kind, nil
	}
	if _, err := serialize.OpenArrays(file, info.Size()); !errors.Is(err, serialize.ErrNotArrays) {
		return Arrays, nil
	}
	if kind := kindByLook(head); kind != unknownYet {
		return kind, nil
	}
	return "", fmt.Errorf("%s is in no format that Trivet reads: it starts with %q", path, head[:min(len(head), 16)])
}

func kindByMagic(head []byte) Kind {
	switch {
	case hasPrefix(head, container.Magic):
		return Module
	case elfview.Is(head):
		return Binary
	case hasPrefix(head, "__CLANG_OFFLOAD_BUNDLE__", "CCOB"):
		return Bundle
	case hasPrefix(head, "\x50\xed\x55\xba"):
		return CUDACode
	case hasPrefix(head, shadermap.FileMagic):
		return VulkanCode
	case streamKind(head) != "":
		return TVMStream
	}
	return kindByFirstKey(head)
}

var (
	firstKey = regexp.MustCompile(`^\s*\{\s*"(\w+)"`)
	// Either of a format's keys may be first, once a formatter has sorted them.
	kindsByKey = map[string]Kind{"trivet_tuning": Records, "records": Records, "tvm_version": Sidecar, "func_info": Sidecar}
)

// kindByFirstKey recognises the JSON files that are not specs.
func kindByFirstKey(head []byte) Kind {
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), head) // the start is enough
	if match := firstKey.FindSubmatch(text); match != nil {
		return kindsByKey[string(match[1])]
	}
	return unknownYet
}

// kindByLook recognises the formats that have no magic number.
func kindByLook(head []byte) Kind {
	const irVersionField = "\x08" // what every exporter writes first
	switch {
	case hasPrefix(head, irVersionField):
		return Model
	case hasPrefix(bytes.TrimLeft(head, " \t\r\n"), "{", "#", "\ufeff", "\xff\xfe", "\xfe\xff"):
		return Spec
	}
	return unknownYet
}

// streamKind returns the module kind of TVM's stream, which starts with the name of its code's format.
func streamKind(head []byte) string {
	for format, kind := range map[string]string{"hsaco": "hip", "ptx": "cuda", "cubin": "cuda", "cuda": "cuda", "vulkan": "vulkan"} {
		if hasPrefix(head, fmt.Sprintf("%c\x00\x00\x00\x00\x00\x00\x00%s", len(format), format)) {
			return kind
		}
	}
	return ""
}

func hasPrefix(data []byte, prefixes ...string) bool {
	for _, prefix := range prefixes {
		if bytes.HasPrefix(data, []byte(prefix)) {
			return true
		}
	}
	return false
}

func extension(path string) string {
	return strings.ToLower(strings.TrimPrefix(filepath.Ext(path), "."))
}

func stem(path string) string { return strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)) }
