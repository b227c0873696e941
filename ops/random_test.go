package ops

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/trivet/trivet/te"
)

// The answers are those published with Random123.
func TestThreefry(t *testing.T) {
	for _, c := range []struct{ key, counter, want uint64 }{
		{0, 0, 0x99ba4efe_6b200159},
		{0xffffffff_ffffffff, 0xffffffff_ffffffff, 0xbb002be7_1cb996fc},
		{0x03707344_13198a2e, 0x85a308d3_243f6a88, 0x483df7a0_c4923a9c},
	} {
		got := threefry(blockOf(te.Const(c.key)), blockOf(te.Const(c.counter)))
		assert.Equal(t, blockOf(te.Const(c.want)), got)
	}
}
