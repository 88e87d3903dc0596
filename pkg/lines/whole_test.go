package lines

import (
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/agentshim/agentshim/internal/testenv"
)

func TestSmallPiecesAreJoinedUpToALinesEndOrAFullBuffer(t *testing.T) {
	reader := ToLineEnd(iotest.OneByteReader(strings.NewReader("one\n\na longer line\rrest")))
	buffer := make([]byte, 8)
	var got []string
	for {
		n, err := reader.Read(buffer)
		got = append(got, string(buffer[:n]))
		if errors.Is(err, io.EOF) {
			break
		}
		testenv.Must(t, err)
	}
	if want := []string{"one\n", "\n", "a longer", " line\r", "rest"}; !slices.Equal(got, want) {
		t.Errorf("the reads gave %q, want %q", got, want)
	}
}
