package fdpass

import "syscall"

const receiveFlags = syscall.MSG_CMSG_CLOEXEC
