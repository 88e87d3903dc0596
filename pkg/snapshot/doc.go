// Package snapshot stores a file tree as a chain of immutable packs, and restores it.
//
// A pack is an index and the file contents that it adds. The index refers to the pack before it, and lists the paths
// that have changed since. Each content is a zstd frame with its own hash, so one file can be read without the rest.
// A chain may lie on top of bases, which are chains too, and then holds only what differs from them.
//
// A Tree saves and restores a folder on this disk. It remembers the metadata of each file, its stamp, so that it reads
// only the files that have changed. Find, List and Walk read a stored tree without a disk.
// docs/formats.md describes the stored form.
package snapshot
