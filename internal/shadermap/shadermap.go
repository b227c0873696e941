// Package shadermap reads and writes the code of a Vulkan module: TVM's map from a kernel's name to its shader.
package shadermap

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/trivet/trivet/internal/tvmstream"
)

const (
	// Format is the format of the code, the kind of its module and the extension of its file.
	Format = "vulkan"
	// FileMagic begins a file, before the map.
	FileMagic = "\x27\x00\x70\x02"
	// SPIRVMagic is a shader's first word.
	SPIRVMagic = 0x07230203

	// Limits, far above real use.
	maxShaders = 1 << 20
	maxWords   = 1 << 26

	wordSize   = 4
	headerSize = 12 // a shader's flags, and the count of its words
)

// Shader is one kernel's SPIR-V.
type Shader struct {
	Name  string
	Flags uint32
	Words []uint32
}

// Read reads a map, and reports whether each shader was wrapped in a string, as from TVM v0.24.
func Read(r *tvmstream.Reader) (shaders []Shader, wrapped bool) {
	count := r.Count(8 + headerSize + wordSize)
	if count > maxShaders {
		r.Failf("there are %d shaders, and the limit is %d", count, maxShaders)
	}
	for i := 0; i < count && r.Err() == nil; i++ {
		shader, isWrapped := readShader(r)
		if i > 0 && isWrapped != wrapped {
			r.Failf("shader %.100q is not stored as those before it are", shader.Name)
		}
		shaders, wrapped = append(shaders, shader), isWrapped
	}
	return shaders, wrapped
}

// readShader tells the two forms apart by where SPIR-V's magic number is.
func readShader(r *tvmstream.Reader) (shader Shader, wrapped bool) {
	shader.Name = r.Text()
	var head [headerSize + wordSize]byte
	r.Fill(head[:])
	hasMagic := func() bool { return binary.LittleEndian.Uint32(head[headerSize:]) == SPIRVMagic }
	length := binary.LittleEndian.Uint64(head[:])
	if wrapped = !hasMagic(); wrapped {
		copy(head[:], head[8:])
		r.Fill(head[8:])
	}
	shader.Flags = binary.LittleEndian.Uint32(head[:])
	words := binary.LittleEndian.Uint64(head[wordSize:])
	switch {
	case !hasMagic() || words == 0:
		r.Failf("shader %.100q is not SPIR-V", shader.Name)
	case words > maxWords:
		r.Failf("shader %.100q has %d words, and the limit is %d", shader.Name, words, maxWords)
	case wrapped && length != headerSize+wordSize*words:
		r.Failf("shader %.100q has %d words in a string of %d bytes", shader.Name, words, length)
	}
	if r.Err() != nil {
		return shader, wrapped
	}
	rest := r.Raw(wordSize * int(words-1))
	shader.Words = append(make([]uint32, 0, 1+len(rest)/wordSize), SPIRVMagic)
	for at := 0; at+wordSize <= len(rest); at += wordSize {
		shader.Words = append(shader.Words, binary.LittleEndian.Uint32(rest[at:]))
	}
	return shader, wrapped
}

// Write is the reverse of Read.
func Write(w *tvmstream.Writer, shaders []Shader, wrapped bool) {
	var words []byte
	tvmstream.WriteVector(w, shaders, func(shader Shader) {
		w.Text(shader.Name)
		if wrapped {
			w.Count(headerSize + wordSize*len(shader.Words))
		}
		w.Int32(int32(shader.Flags))
		w.Count(len(shader.Words))
		words = words[:0]
		for _, word := range shader.Words {
			words = binary.LittleEndian.AppendUint32(words, word)
		}
		w.Raw(words)
	})
}

// File returns the bytes of a file that holds shaders.
func File(shaders []Shader) []byte {
	file := bytes.NewBufferString(FileMagic)
	Write(tvmstream.NewWriter(file), shaders, false)
	return file.Bytes()
}

// Parse is the reverse of File.
func Parse(file []byte) ([]Shader, error) {
	rest, ok := bytes.CutPrefix(file, []byte(FileMagic))
	if !ok {
		return nil, errors.New("the code is not a Vulkan module's: want the map of shaders that TVM or Trivet saves, not bare SPIR-V")
	}
	r := tvmstream.NewReader(bytes.NewReader(rest), int64(len(rest)))
	shaders, _ := Read(r)
	if r.Left() > 0 {
		r.Failf("%d bytes follow the last", r.Left())
	}
	if err := r.Err(); err != nil {
		return nil, fmt.Errorf("read shaders: %w", err)
	}
	return shaders, nil
}
