//go:build unix && !linux

package fdpass

const receiveFlags = 0
