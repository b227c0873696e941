package isatest

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/runtime/rocm/codeobject"
)

// Without returns a code object with s_nop in place of some instructions. unwanted is given the listing from each on.
func Without(t testing.TB, code []byte, unwanted func(rest []Line) bool) []byte {
	t.Helper()
	const nop = 0xbf800000
	object, err := codeobject.Parse(code)
	require.NoError(t, err)
	file, err := elf.NewFile(bytes.NewReader(code))
	require.NoError(t, err)
	text, edited, lines := file.Section(".text"), slices.Clone(code), Disassemble(t, object.Target.Processor, code)
	for i, line := range lines {
		for at := 0; at < len(line.Code) && unwanted(lines[i:]); at += 4 {
			binary.LittleEndian.PutUint32(edited[line.Address-text.Addr+text.Offset:][at:], nop)
		}
	}
	require.False(t, bytes.Equal(code, edited), "the code has no such instruction")
	return edited
}

// Fault is something to remove from code that copies tiles through LDS, and what the emulator must then report.
type Fault struct {
	Name     string
	Unwanted func(rest []Line) bool
	Report   string // a regular expression
}

// Matching picks the instructions whose text matches a regular expression.
func Matching(pattern string) func([]Line) bool {
	compiled := regexp.MustCompile(pattern)
	return func(rest []Line) bool { return compiled.MatchString(rest[0].Text) }
}

func isWaitBeforeBarrier(rest []Line) bool {
	next := slices.IndexFunc(rest, func(l Line) bool { return strings.HasPrefix(l.Text, "ds_") || strings.HasPrefix(l.Text, "s_barrier") })
	return Matching(`^s_wait(cnt lgkmcnt\(0\)|_dscnt 0x0|_(load|store)cnt_dscnt 0x0)$`)(rest) && next >= 0 && next < 4 &&
		strings.HasPrefix(rest[next].Text, "s_barrier")
}

// Faults has one for each check that a missing instruction can set off.
var Faults = []Fault{
	{"waits for loads", Matching(`^s_wait(cnt vmcnt\(\d+\)$|_loadcnt )`), `v\d+ is used before a wait on (vm|load)cnt`},
	{"waits for LDS", Matching(`^s_wait(cnt lgkmcnt\([1-9]|_dscnt 0x[1-9])`), `[va]\d+ is used before a wait on (lgkm|ds)cnt`},
	{"waits for scalars", Matching(`^s_wait(cnt lgkmcnt\(0|_kmcnt)`), `s\d+ is used before a wait on (lgkm|km)cnt`},
	{"waits before barriers", isWaitBeforeBarrier, `of LDS, which wave \d+ wrote without a wait on its counter before the barrier`},
	{"barriers", Matching(`^s_barrier`), `a race: lane \d+ (reads|writes) offset \d+ of LDS, which .* with no barrier since`},
}
