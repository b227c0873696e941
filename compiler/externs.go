package compiler

import (
	"fmt"
	"slices"

	"github.com/trivet/trivet/compiler/internal/target"
)

// checkExterns refuses a library that would silently go unused.
func (o Options) checkExterns(targets []target.Target) error {
	for _, library := range o.Externs {
		if !slices.ContainsFunc(targets, func(t target.Target) bool { return t.Kind == library.Device }) {
			return fmt.Errorf("the extern library %s runs on %v, and no target does: add one, or leave the library out", library.Name, library.Device)
		}
	}
	return nil
}
