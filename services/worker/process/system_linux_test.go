package process

import "testing"

func FuzzAProcessCannotHideBehindItsName(f *testing.F) {
	f.Add("x) Z 1 1 1 (")
	f.Fuzz(func(t *testing.T, name string) {
		e, parent, ok := parseStat(7, []byte("7 ("+name+") S 5 7 6 0 -1 4194304 1 0 0 0 0 0 0 0 20 0 1 0 999 1 1\n"))
		if want := (entry{identity: identity{7, 999}, session: 6}); !ok || parent != 5 || e != want {
			t.Fatalf("got %+v under %d", e, parent)
		}
	})
}
