package process

import (
	"encoding/json"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"
)

func collect(input string, limit int) (lines []Line) {
	readLines(iotest.HalfReader(strings.NewReader(input)), limit, func(line Line) { lines = append(lines, line) })
	return lines
}

func FuzzALongLineStaysValidJSON(f *testing.F) {
	f.Add("plain", uint16(100))
	f.Add("한\"\\\n\x00😀<", uint16(60000))
	f.Fuzz(func(t *testing.T, piece string, times uint16) {
		const limit = 2000
		text := strings.Repeat(strings.ToValidUTF8(piece[:min(len(piece), 30)], ""), int(times))
		line, _ := json.Marshal(map[string]string{"a": text, "b": text, "type": "result"})
		lines := collect(string(line)+"\r\nnext", limit)
		var got struct{ A, B, Type string }
		if len(lines) != 2 || len(lines[0].Data) > limit || !utf8.Valid(lines[0].Data) || json.Unmarshal(lines[0].Data, &got) != nil {
			t.Fatalf("the lines are %.3000v", lines)
		}
		if got.Type != "result" || !strings.HasPrefix(text, got.A) || !strings.HasPrefix(text, got.B) || !lines[0].Cut && got.B != text {
			t.Fatalf("got %+v", got)
		}
	})
}

func FuzzNoLineIsLongerThanTheLimit(f *testing.F) {
	f.Add(`{"a":[1,2,3,"\u12`, uint16(9000))
	f.Fuzz(func(t *testing.T, piece string, times uint16) {
		lines := collect(strings.Repeat(piece[:min(len(piece), 30)], int(times))+"\nlast\n", 100)
		for _, line := range lines {
			if len(line.Data) > 100 {
				t.Fatalf("a line has %d bytes", len(line.Data))
			}
		}
		if last := lines[len(lines)-1]; string(last.Data) != "last" || last.Cut {
			t.Fatalf("the last line is %+v", last)
		}
	})
}
