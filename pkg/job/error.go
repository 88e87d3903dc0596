package job

import (
	"errors"
	"fmt"
)

// Code is the part of an error that programs branch on; docs/tools.md lists what each means.
type Code string

// The codes that a result can carry.
const (
	AgentUnavailable    Code = "agent_unavailable"
	AuthError           Code = "auth_error"
	BudgetExceeded      Code = "budget_exceeded"
	Busy                Code = "busy"
	CLIError            Code = "cli_error"
	ForbiddenAgent      Code = "forbidden_agent"
	ForbiddenPermission Code = "forbidden_permission"
	Killed              Code = "killed"
	LimitExceeded       Code = "limit_exceeded"
	ModelError          Code = "model_error"
	QuotaExceeded       Code = "quota_exceeded"
	RateLimited         Code = "rate_limited"
	SchemaMismatch      Code = "schema_mismatch"
	SessionExpired      Code = "session_expired"
	SessionLost         Code = "session_lost"
	StoreError          Code = "store_error"
	Timeout             Code = "timeout"
	VerifyFailed        Code = "verify_failed"
	WorkerLost          Code = "worker_lost"
	WorkspaceError      Code = "workspace_error"
)

// maxDetailBytes bounds an error's detail, which may quote a CLI or a model API.
const maxDetailBytes = 4096

// Error is a failure that a caller is told of.
type Error struct {
	Code   Code   `json:"code"`
	Detail string `json:"detail,omitempty"`
	// By is the name of the caller who has stopped the job, if one has.
	By string `json:"by,omitempty"`
}

// Errorf makes an Error whose detail gives the cause and, where there is one, the remedy.
func Errorf(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Detail: CutBytes(fmt.Sprintf(format, args...), maxDetailBytes)}
}

// AsError returns the Error in err's chain. If there is none, it makes one with the fallback code. It returns nil for nil.
func AsError(err error, fallback Code) *Error {
	if err == nil {
		return nil
	}
	if typed, ok := errors.AsType[*Error](err); ok {
		return typed
	}
	return Errorf(fallback, "%v", err)
}

func (e *Error) Error() string {
	if e.Detail == "" {
		return string(e.Code)
	}
	return string(e.Code) + ": " + e.Detail
}
