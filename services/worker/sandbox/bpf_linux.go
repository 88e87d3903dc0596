package sandbox

import (
	"math"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// rule gives a system call a seccomp action. If it has a test, it applies only when that passes.
// The first rule that applies wins, and a call with no rule is allowed.
type rule struct {
	call   uint32
	action uint32
	test   *argumentTest
}

// argumentTest compares the masked low 32 bits of one argument with a value.
type argumentTest struct {
	index     int
	mask      uint32
	condition bpf.JumpTest
	value     uint32
}

func equals(index int, value uint32) *argumentTest { return hasBits(index, math.MaxUint32, value) }

func differs(index int, value uint32) *argumentTest {
	return &argumentTest{index: index, mask: math.MaxUint32, condition: bpf.JumpNotEqual, value: value}
}

func hasBits(index int, mask, value uint32) *argumentTest {
	return &argumentTest{index: index, mask: mask, condition: bpf.JumpEqual, value: value}
}

// refuse returns rules that make the calls fail with errno. The test may be nil.
func refuse(errno unix.Errno, test *argumentTest, calls ...uint32) []rule {
	var rules []rule
	for _, call := range calls {
		rules = append(rules, rule{call: call, action: unix.SECCOMP_RET_ERRNO | uint32(errno), test: test})
	}
	return rules
}

// These are offsets in the kernel's struct seccomp_data. On a little-endian machine, an argument's low half comes first.
const (
	callOffset      = 0
	archOffset      = 4
	argumentsOffset = 16
	argumentBytes   = 8
)

// firstX32Call is where the call numbers of the x32 ABI begin.
const firstX32Call = 0x40000000

// compile turns rules into a BPF program. It refuses the calls of other architectures, whose numbers differ.
func compile(rules []rule) []bpf.Instruction {
	refuseForeign := bpf.RetConstant{Val: unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)}
	program := []bpf.Instruction{
		load(archOffset),
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: auditArch, SkipTrue: 1},
		refuseForeign,
		load(callOffset),
		bpf.JumpIf{Cond: bpf.JumpLessThan, Val: firstX32Call, SkipTrue: 1},
		refuseForeign,
	}
	for _, r := range rules {
		body := r.body()
		program = append(program, bpf.JumpIf{Cond: bpf.JumpEqual, Val: r.call, SkipFalse: uint8(len(body))})
		program = append(program, body...)
	}
	return append(program, bpf.RetConstant{Val: unix.SECCOMP_RET_ALLOW})
}

// body returns the instructions for a call that has the rule's number. If the test fails, they load
// that number again for the next rule.
func (r rule) body() []bpf.Instruction {
	act := bpf.RetConstant{Val: r.action}
	if r.test == nil {
		return []bpf.Instruction{act}
	}
	return []bpf.Instruction{
		load(argumentsOffset + argumentBytes*r.test.index),
		bpf.ALUOpConstant{Op: bpf.ALUOpAnd, Val: r.test.mask},
		bpf.JumpIf{Cond: r.test.condition, Val: r.test.value, SkipFalse: 1},
		act,
		load(callOffset),
	}
}

func load(offset int) bpf.Instruction { return bpf.LoadAbsolute{Off: uint32(offset), Size: 4} }
