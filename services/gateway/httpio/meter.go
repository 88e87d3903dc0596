package httpio

import (
	"errors"
	"io"
	"net/http"
	"os"

	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/pkg/job"
	"github.com/agentshim/agentshim/services/gateway/budget"
)

// Meter runs each request as a call of the budget, from before its body is read until its client has taken the reply.
// It cuts off a client that stalls. The requests must have been authenticated.
func Meter(memory *budget.Budget, settings *config.Settings, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, call, err := memory.Admit(r.Context(), Connection(r.Context()).Caller.ID)
		if err != nil {
			WriteFailure(w, err)
			return
		}
		defer call.End()
		response := newWatchedResponse(w, call)
		defer response.watch.handOver()
		r = r.WithContext(ctx)
		switch {
		case r.ContentLength == 0:
		case IsStreamed(r):
			r.Body = io.NopCloser(watchSender(w, r.Body, call))
		default:
			r.Body, err = receiveBody(w, r, call, int64(settings.MaxBodyBytes))
		}
		if err != nil {
			refuseBody(response, settings, err)
			return
		}
		next.ServeHTTP(response, r)
	})
}

func refuseBody(w http.ResponseWriter, settings *config.Settings, cause error) {
	_, isTooLarge := errors.AsType[*http.MaxBytesError](cause)
	switch {
	case isTooLarge:
		WriteTooLarge(w, settings)
	case errors.Is(cause, errTooManyValues):
		WriteError(w, http.StatusRequestEntityTooLarge, cause.Error())
	case errors.Is(cause, os.ErrDeadlineExceeded):
		WriteError(w, http.StatusRequestTimeout, "the request's body arrived too slowly")
	case job.AsError(cause, "").Code == job.Busy:
		WriteFailure(w, cause)
	default:
		WriteError(w, http.StatusBadRequest, "the request's body broke off")
	}
}
