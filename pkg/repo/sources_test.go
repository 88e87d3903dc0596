package repo_test

import (
	"io/fs"
	"slices"
	"strings"
	"testing"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/pkg/repo"
)

func at(paths ...string) (sources []job.Source) {
	for _, path := range paths {
		sources = append(sources, job.Source{Repo: "https://example.com/team/app.git", Path: path})
	}
	return sources
}

func TestAFolderDefaultsToTheRepositorysName(t *testing.T) {
	got, err := repo.SideBySide([]job.Source{
		{Repo: " https://token@example.com/team/app.git/ ", Ref: " v1 "},
		{Repo: "git@example.com:team/.github.git"},
		{Repo: "https://example.com/team/My%20Lib"},
		{Repo: "https://example.com/other/app", Path: "./libs/app/"},
		{Repo: "https://example.com/other/x", Path: "libs/x"},
	})
	want := []job.Source{
		{Repo: "https://example.com/team/app.git/", Ref: "v1", Path: "app"},
		{Repo: "git@example.com:team/.github.git", Path: ".github"},
		{Repo: "https://example.com/team/My%20Lib", Path: "My Lib"},
		{Repo: "https://example.com/other/app", Path: "libs/app"},
		{Repo: "https://example.com/other/x", Path: "libs/x"},
	}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v and %v, want %v", got, err, want)
	}
}

func TestRepositoriesThatCannotLieSideBySideAreRefusedByName(t *testing.T) {
	for want, given := range map[string][]job.Source{
		`entry 2: an earlier entry has the path "app" too`:    at("", ""),
		`"a" and "a/b", one lies inside`:                      at("a", "a/b"),
		`"a/b" and "a", one lies inside`:                      at("a/b", "a"),
		`"app" and "App" differ only in letter case`:          at("", "App"),
		`"lib/a" and "LIB/b" differ only in letter case`:      at("lib/a", "LIB/b"),
		`"/srv/app" is absolute`:                              at("/srv/app"),
		`"/" is absolute`:                                     at("/"),
		`"a/../b" has .. in it`:                               at("a/../b"),
		`"a/.GIT" has .git in it`:                             at("a/.GIT"),
		`"./" is the workspace's top`:                         at("./"),
		`".git." cannot be a folder`:                          at(".git."),
		`"C:\\app" cannot be a folder`:                        at(`C:\app`),
		`"a//b" cannot be a folder`:                           at("a//b"),
		`"-a" cannot be a folder`:                             at("-a"),
		"has 201 bytes":                                       at(strings.Repeat("a", 201)),
		"has 11 entries, and the limit is 10":                 at(strings.Split("abcdefghijk", "")...),
		"entry 1: url is missing":                             {{Path: "a"}},
		"entry 1: give a URL like":                            {{Repo: "app"}},
		"entry 1: ref must be":                                {{Repo: "https://example.com/a", Ref: "--upload-pack"}},
		"entry 1: leave the user and the password out of the": {{Repo: "https://me:secret@example.com/a"}},
	} {
		if _, err := repo.SideBySide(given); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v gives %v, want %s", given, err, want)
		}
	}
}

func FuzzAcceptedFoldersAreLocalAndApart(f *testing.F) {
	f.Add("libs/a", "libs/b")
	f.Add("./a/", "A/b")
	f.Fuzz(func(t *testing.T, first, second string) {
		placed, err := repo.SideBySide(at(first, second))
		if err != nil {
			return
		}
		for i, source := range placed {
			folder := "/" + strings.ToLower(source.Path) + "/"
			other := "/" + strings.ToLower(placed[1-i].Path) + "/"
			if !fs.ValidPath(source.Path) || strings.Contains(folder, "/.git/") || strings.HasPrefix(folder, other) {
				t.Errorf("%q and %q were placed as %v", first, second, placed)
			}
		}
	})
}

func TestAFollowUpMayRepeatItsRepositoriesAndNotChangeThem(t *testing.T) {
	app := job.Source{Repo: "https://example.com/app.git", Ref: "v1", Path: "app"}
	lib := job.Source{Repo: "https://example.com/lib.git", Path: "lib"}
	for _, test := range []struct {
		requested []job.Source
		want      bool
	}{
		{[]job.Source{lib, app}, true},
		{[]job.Source{{Repo: "https://example.com/app", Path: "app"}, lib}, true},
		{[]job.Source{{Repo: app.Repo, Ref: "v2", Path: "app"}, lib}, false},
		{[]job.Source{{Repo: app.Repo, Path: "other"}, lib}, false},
		{[]job.Source{{Repo: lib.Repo, Path: "app"}, lib}, false},
		{[]job.Source{app}, false},
	} {
		if got := repo.Repeats(test.requested, []job.Source{app, lib}); got != test.want {
			t.Errorf("Repeats(%v) = %v", test.requested, got)
		}
	}
}
