package embedding_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/examples/internal/embedding"
	"github.com/trivet/trivet/examples/internal/embedding/embeddingtest"
)

func TestTextsArePaddedAndCut(t *testing.T) {
	encoder, err := embedding.Open(embeddingtest.Files(t))
	require.NoError(t, err)
	defer encoder.Close()
	vectors, err := encoder.Embed(t.Context(), []string{"Reds, red", "", strings.Repeat("blue ", 1000)})
	require.NoError(t, err)
	require.Equal(t, [][]float32{
		{0, 1, 1, 1, 2, 0, 0, 1},
		{0, 0, 1, 1, 0, 0, 0, 0},
		{0, 0, 1, 1, 0, 0, embedding.MaxTokens - 2, 0},
	}, vectors)
}
