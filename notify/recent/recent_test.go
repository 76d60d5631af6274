package recent

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestSetForgetsOnlyTheOld(t *testing.T) {
	var s Set[int]
	for i := range 2*capacity + 1 {
		s.Add(i)
	}
	assert.False(t, s.Has(0))
	assert.True(t, s.Has(capacity))
	assert.True(t, s.Has(2*capacity))
}
