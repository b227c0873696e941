package program

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestARefusalNamesOnlyATrueLimit(t *testing.T) {
	s := Sizing{Names: []string{"n"}, Values: []int64{65}}
	refusal := func(holds func(n int64) bool) error {
		return s.Refusal("no", func(values []int64) bool { return holds(values[0]) })
	}
	assert.EqualError(t, refusal(func(n int64) bool { return n <= 20 }), "n must be at most 20: no (with n = 65)")
	for _, holds := range []func(int64) bool{
		func(n int64) bool { return n == 32 || n == 1 }, func(n int64) bool { return n%8 == 0 },
		func(n int64) bool { return n > 100 }, func(n int64) bool { return n != 65 },
	} {
		assert.EqualError(t, refusal(holds), "no (with n = 65)")
	}
}

func TestARefusalSpellsOutShapes(t *testing.T) {
	s := Sizing{Names: []string{"x[0]", "m", "m + 1"}, Values: []int64{3, 5, 7}}
	err := s.Refusal("shapes [x[0], min(m, 9)] and [m + 1] differ", func([]int64) bool { return false })
	assert.ErrorContains(t, err, "[3, min(5, 9)] and [7]")
}
