package tokenizer_test

import (
	"fmt"
	"log"

	"github.com/trivet/trivet/text/tokenizer"
)

func Example() {
	tok, err := tokenizer.Open("testdata/small.json")
	if err != nil {
		log.Fatal(err)
	}
	const text = "Greens BLUE"
	encoding, err := tok.Tokenize(text, tokenizer.Options{})
	if err != nil {
		log.Fatal(err)
	}
	for i, span := range encoding.Offsets {
		fmt.Printf("%d %q\n", encoding.IDs[i], text[span.Start:span.End])
	}
	fmt.Println(tok.Decode(encoding.IDs))
	// Output:
	// 2 ""
	// 5 "Green"
	// 7 "s"
	// 6 "BLUE"
	// 3 ""
	// [CLS] greens blue [SEP] <nil>
}
