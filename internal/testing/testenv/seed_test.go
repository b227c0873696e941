package testenv

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAFreshSeedCanBeRepeated(t *testing.T) {
	if *seedFlag != "" {
		t.Skip("-seed overrides the variable")
	}
	firstDraw := func(seed string) uint64 {
		t.Setenv("TRIVET_SEED", seed)
		return Random(t, 1, 2).Uint64()
	}
	assert.Equal(t, firstDraw("0"), firstDraw(""))
	assert.NotEqual(t, firstDraw(""), firstDraw("fresh"))
	fresh, printed := firstDraw("fresh"), Seed(t)
	assert.Equal(t, fresh, firstDraw(fmt.Sprint(printed)))

	_, err := parseSeed("new")
	assert.ErrorContains(t, err, "want fresh, or a number")
}
