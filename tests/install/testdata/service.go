// Command service is a user's program: it runs a module on an image and saves the logits.
package main

import (
	"context"
	"log"
	"os"

	"github.com/trivet/trivet"
	"github.com/trivet/trivet/serialize"
)

func main() {
	model, err := trivet.Open(os.Args[1])
	check(err)
	defer model.Close()
	inputs, err := serialize.LoadArrays(os.Args[2])
	check(err)
	outputs, err := model.Run(context.Background(), inputs)
	check(err)
	check(serialize.SaveArray(os.Args[3], outputs["logits"]))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
