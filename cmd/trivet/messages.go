package main

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
)

// flagsByOption has the flag for each option that a message of the library may name. Messages name only the option.
var flagsByOption = map[string]string{
	"WithShape":             "shape",
	"WithConstant":          "constant",
	"WithTVMRelease":        "tvm",
	"Options.Targets":       "target",
	"Options.Precision":     "precision",
	"Options.CPUPrecision":  "cpu-precision",
	"Options.Quantize":      "quantize",
	"Options.Calibration":   "calibrate",
	"Options.Strict":        "strict",
	"Options.Externs":       "extern",
	"Options.Dump":          "dump",
	"Options.ContextLength": "context-length",
	"Options.Inputs":        "input",
	"Options.MaxTokens":     "max-tokens",
	"Options.Temperature":   "temperature",
	"Options.TopK":          "top-k",
	"Options.TopP":          "top-p",
	"Tuning.Budget":         "tune-budget",
	"Tuning.Records":        "tune-records",
	"SetThreads":            "threads",
}

// quotationOrWord finds the words of a message. It takes a quotation or a path whole, since those are the user's text.
var quotationOrWord = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|[\w./-]*\w`)

// inFlags rewords a message of the library for the user of cmd.
func inFlags(cmd *cobra.Command, message string) string {
	return quotationOrWord.ReplaceAllStringFunc(message, func(word string) string {
		_, unqualified, _ := strings.Cut(word, ".")
		flag := cmp.Or(flagsByOption[word], flagsByOption[unqualified])
		if flag == "" {
			return word
		}
		if cmd.Flags().Lookup(flag) == nil {
			for _, other := range cmd.Root().Commands() {
				if other.Flags().Lookup(flag) != nil {
					return other.CommandPath() + " --" + flag
				}
			}
		}
		return "--" + flag
	})
}

func warn(cmd *cobra.Command, messages ...string) {
	for _, message := range messages {
		fmt.Fprintln(cmd.ErrOrStderr(), "warning:", inFlags(cmd, message))
	}
}
