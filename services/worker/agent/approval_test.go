package agent

import "testing"

func TestAnEditShowsEachChangedLineWithItsSign(t *testing.T) {
	for _, test := range []struct{ before, after, want string }{
		{"", "a\nEdit \"other\":", "Edit:\n+a\n+Edit \"other\":"},
		{"1\n2\n3\n4\nold\n5\n6\n7\n8\n", "1\n2\n3\n4\nnew\n5\n6\n7\n8\n", "Edit:\n 2\n 3\n 4\n-old\n+new\n 5\n 6\n 7"},
		{"a\na\n", "a\n", "Edit:\n a\n-a"},
		{"a\nb\nc\n", "x\nb\ny\n", "Edit:\n-a\n-b\n-c\n+x\n+b\n+y"},
	} {
		if got := DescribeEdit("Edit:", test.before, test.after); got != test.want {
			t.Errorf("from %q to %q shows %q, want %q", test.before, test.after, got, test.want)
		}
	}
}
