package a2a

import (
	"errors"
	"strings"

	sdk "github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/gateway/service"
)

// asProtocolError lets a client read why a call is busy, which the library would hide as an internal error.
func asProtocolError(err error) error {
	if err != nil && job.AsError(err, "").Code == job.Busy {
		return sdk.NewError(sdk.ErrServerError, err.Error())
	}
	return err
}

// asRefusal translates the error of a call that changes an existing task.
func asRefusal(err error) error {
	_, hasCode := errors.AsType[*job.Error](err)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, service.ErrTooLate):
		return sdk.NewError(sdk.ErrUnsupportedOperation, "the task has ended without this message: send it with the contextId alone")
	case hasCode:
		return sdk.NewError(sdk.ErrServerError, err.Error())
	}
	return asInvalidParams(err)
}

// asInvalidParams blames the request. It calls the request ID by its name in A2A.
func asInvalidParams(err error) error {
	return sdk.NewError(sdk.ErrInvalidParams, strings.ReplaceAll(err.Error(), "request_id", "messageId"))
}
