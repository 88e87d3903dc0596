// Package snapshot stores a file tree as a chain of immutable packs, and restores it.
//
// A pack is an index and the file contents that it adds. The index refers to the pack before it, and lists the paths
// that have changed since. Each content is a zstd frame with its own hash, so one file can be read without the rest.
//
// A Tree saves and restores a folder on this disk. Load and WriteTar read a stored tree without a disk,
// and Copy duplicates one for a fork. docs/formats.md describes the stored form.
package snapshot
