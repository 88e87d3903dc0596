package main

import (
	"github.com/agentshim/agentshim/internal/daemon"
	"github.com/agentshim/agentshim/pkg/config"
	"github.com/agentshim/agentshim/services/gateway"
	"github.com/agentshim/agentshim/services/gateway/auth"
)

func newGateway(settings *config.Settings, shared *daemon.Resources) (*daemon.Gateway, error) {
	front, err := gateway.New(gateway.Options{
		Settings:       settings,
		Version:        version(),
		Broker:         shared.Broker,
		Backend:        shared.Backend,
		OnRefusal:      shared.Observe,
		OnAction:       shared.Audit.RecordAction,
		OnRefusedToken: shared.Audit.RecordRefusedToken,
	})
	if err != nil {
		return nil, err
	}
	front.LimitGarbage()
	return &daemon.Gateway{
		Handler:      front.Handler(),
		LocalHandler: front.LocalHandler(shared.Profiles),
		Check:        front.Check,
		RunErrands:   front.RunErrands,
		Stop:         front.Stop,
	}, nil
}

func checkCallers(settings *config.Settings) error {
	_, err := auth.Open(settings)
	return err
}
