// Command runner makes the backend suite's calls under qemu-user. It takes a module's path, reads the calls from
// standard input, and writes a line of JSON for each: its error, or "".
package main

import (
	"context"
	"encoding/gob"
	"encoding/json"
	"log"
	"os"

	"github.com/trivet/trivet/runtime"
	"github.com/trivet/trivet/tests/internal/trial"
)

func main() {
	var calls []trial.Call
	if err := gob.NewDecoder(os.Stdin).Decode(&calls); err != nil {
		log.Fatal(err)
	}
	module, err := runtime.LoadFile(os.Args[1], "")
	if err != nil {
		log.Fatal(err)
	}
	verdicts := json.NewEncoder(os.Stdout)
	for i, call := range calls {
		verdict := ""
		if err := call.Run(context.Background(), module, "cpu", trial.Placements[i%len(trial.Placements):][:1]); err != nil {
			verdict = err.Error()
		}
		if err := verdicts.Encode(verdict); err != nil {
			log.Fatal(err)
		}
	}
}
