// Package fdpass passes open files between processes over a Unix socket. It is empty on Windows.
package fdpass
