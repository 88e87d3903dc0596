package lines

import (
	"encoding/json"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
)

func readAll(t *testing.T, input string, limit int) []Line {
	t.Helper()
	reader := NewReader(iotest.HalfReader(strings.NewReader(input)), limit)
	var all []Line
	for {
		line, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return all
		}
		if err != nil {
			t.Fatalf("Next() failed: %v", err)
		}
		all = append(all, line)
	}
}

func TestNext(t *testing.T) {
	long := strings.Repeat("x", 100_000)
	tests := []struct {
		name  string
		input string
		limit int
		want  []Line
	}{
		{"no input", "", 10, nil},
		{"empty lines and line endings", "a\r\n\r\n\nb", 10, []Line{{Data: []byte("a")}, {Data: []byte("b")}}},
		{"exactly the limit", "1234\n", 5, []Line{{Data: []byte("1234")}}},
		{"past the limit", "123456\n7\n", 5, []Line{{Data: []byte("12345"), Cut: true, Tail: []byte("123456")}, {Data: []byte("7")}}},
		{"longer than the buffer", long + "\n", len(long) + 1, []Line{{Data: []byte(long)}}},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			if diff := cmp.Diff(test.want, readAll(t, test.input, test.limit)); diff != "" {
				t.Errorf("lines differ (-want +got):\n%.1000s", diff)
			}
		})
	}
}

func TestAReadErrorComesAfterTheUnfinishedLine(t *testing.T) {
	broken := errors.New("broken")
	reader := NewReader(io.MultiReader(strings.NewReader("half"), iotest.ErrReader(broken)), 10)
	if line, err := reader.Next(); err != nil || string(line.Data) != "half" {
		t.Errorf("first Next() = %q, %v; want the unfinished line", line.Data, err)
	}
	if _, err := reader.Next(); !errors.Is(err, broken) {
		t.Errorf("second Next() failed with %v, want %v", err, broken)
	}
}

func FuzzALongLineStaysValidJSON(f *testing.F) {
	f.Add("plain", uint16(100))
	f.Add("한\"\\\n\x00😀<", uint16(6000))
	f.Fuzz(func(t *testing.T, piece string, times uint16) {
		const limit = 2000
		text := strings.Repeat(strings.ToValidUTF8(piece[:min(len(piece), 30)], ""), int(times))
		input, _ := json.Marshal(map[string]string{"a": text, "b": text, "type": "result"})
		all := readAll(t, string(input)+"\r\nnext", limit)
		if len(all) != 2 {
			t.Fatalf("got %d lines, want 2", len(all))
		}
		line := all[0]
		var got struct{ A, B, Type string }
		if len(line.Data) > limit || !utf8.Valid(line.Data) || json.Unmarshal(line.Data, &got) != nil {
			t.Fatalf("the line is too long or is not JSON: %.3000q", line.Data)
		}
		if got.Type != "result" || !strings.HasPrefix(text, got.A) || !strings.HasPrefix(text, got.B) {
			t.Fatalf("got %+v, want the type and a start of each text", got)
		}
		if !line.Cut && got.B != text {
			t.Fatalf("a line that lost text is not marked as cut: %+v", got)
		}
	})
}

func FuzzACutLineFitsTheLimitAndKeepsItsTail(f *testing.F) {
	f.Add(`{"a":[1,2,3,"\u12`, uint16(9000), uint32(100))
	f.Add(`1234567,`, uint16(8193), uint32(65530)) // the tail spans two reads
	f.Fuzz(func(t *testing.T, piece string, times uint16, size uint32) {
		limit := 10 + int(size%100_000)
		piece = strings.NewReplacer("\n", "", "\r", "").Replace(piece[:min(len(piece), 30)])
		input := "[" + strings.Repeat(piece, int(times)) + "]"
		all := readAll(t, input+"\nlast\n", limit)
		if len(all) != 2 || string(all[1].Data) != "last" || all[1].Cut {
			t.Fatalf("the line after the long one is lost: got %d lines", len(all))
		}
		line := all[0]
		if len(line.Data) > limit || line.Cut != (len(input)+1 > limit) {
			t.Fatalf("%d bytes with a limit of %d gave %d bytes, cut: %v", len(input), limit, len(line.Data), line.Cut)
		}
		if want := input[max(0, len(input)-TailBytes+1):]; line.Cut && string(line.Tail) != want {
			t.Fatalf("the tail is %q, want %q", line.Tail, want)
		}
	})
}
