package config

import (
	"fmt"
	"strings"
	"testing"
)

func TestNetworkAllowTakesWhatPeopleWrite(t *testing.T) {
	for text, want := range map[string]string{
		"Example.COM.":                      "[example.com:80 example.com:443]",
		"https://me@example.com/a?b":        "[example.com:443]",
		"http://example.com:8080/, *.a.b:1": "[example.com:8080 *.a.b:1]",
		"5432, :5432, 127.0.0.1:1, [::1]:1": "[localhost:5432 localhost:5432 localhost:1 localhost:1]",
		"2001:db8::1":                       "[[2001:db8::1]:80 [2001:db8::1]:443]",
		"localhost":                         "needs a port",
		"a.b:http":                          "is no port",
		"70000":                             "is no port",
		"a b":                               "is no host",
		"a.*.b":                             "is no host",
		strings.Repeat("a,", 201):           "the limit is 200",
	} {
		var allow NetworkAllow
		var addresses []string
		err := allow.UnmarshalText([]byte(text))
		for _, destination := range allow.Destinations {
			addresses = append(addresses, destination.Address())
		}
		if got := fmt.Sprint(addresses, err); !strings.Contains(got, want) {
			t.Errorf("%q gave %s, want %s", text, got, want)
		}
	}
}

// A refusal prints a destination as the setting that would allow it.
func FuzzADestinationIsAllowedByItsOwnText(f *testing.F) {
	for _, seed := range []string{"example.com", "http://[::1]:80", "2001:db8::1", "*.a:9", "80:443"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		destinations, _ := ParseDestinations(text)
		for _, destination := range destinations {
			again, err := ParseDestinations(destination.String())
			if err != nil || again[0] != destination && again[len(again)-1] != destination {
				t.Errorf("%q gave %+v, whose text gives %+v (%v)", text, destination, again, err)
			}
		}
	})
}
