// Command model serves the scripted model on the address that it is given, for the demo under Compose.
package main

import (
	"log"
	"net/http"
	"os"
	"time"

	"github.com/agentshim/agentshim/tools/scripted"
)

func main() {
	server := &http.Server{Addr: os.Args[len(os.Args)-1], Handler: &scripted.Model{Forget: true}, ReadHeaderTimeout: 10 * time.Second}
	log.Print("This model is scripted: it only follows the [[directives]] in a prompt.")
	log.Fatal(server.ListenAndServe())
}
