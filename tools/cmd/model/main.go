// Command model serves the scripted model, for the demo under Compose. Its argument is the address to listen on.
package main

import (
	"log"
	"net/http"
	"os"
	"time"

	"github.com/agentshim/agentshim/tools/scripted"
)

func main() {
	if len(os.Args) < 2 {
		log.Fatal("usage: model ADDRESS")
	}
	server := &http.Server{
		Addr: os.Args[len(os.Args)-1],
		// The demo can run for a long time, so the model must not keep every request.
		Handler:           &scripted.Model{Forget: true},
		ReadHeaderTimeout: 10 * time.Second,
	}
	log.Print("This model is scripted: it only follows the [[directives]] in a prompt.")
	log.Fatal(server.ListenAndServe())
}
