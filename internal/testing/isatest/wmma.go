package isatest

import (
	"encoding/csv"
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/testing/testenv"
)

// Position is an element of a matrix.
type Position struct{ Row, Column int }

// WMMALayout returns what AMD's Matrix Instruction Calculator says of operands of so many bits: for 'A', 'B' and 'D',
// the elements of each lane.
func WMMALayout(t testing.TB, processor string, bits int) map[rune][][]Position {
	file, err := os.Open(testenv.Testdata(t, "amdgpu", "wmma", fmt.Sprintf("%s-%dbit.csv", processor, bits)))
	require.NoError(t, err)
	defer file.Close()
	reader := csv.NewReader(file)
	reader.FieldsPerRecord = -1
	records, err := reader.ReadAll()
	require.NoError(t, err)
	layout := map[rune][][]Position{}
	for _, record := range records {
		if record[0] == "lane" {
			continue
		}
		var matrix rune
		elements := make([]Position, len(record)-1)
		for i, text := range record[1:] {
			_, err := fmt.Sscanf(text, "%c[%d][%d]", &matrix, &elements[i].Row, &elements[i].Column)
			require.NoError(t, err)
		}
		layout[matrix] = append(layout[matrix], elements)
	}
	return layout
}
