package te

import (
	"fmt"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"

	"github.com/trivet/trivet/internal/ir"
)

// Limits on what can be built, far above real use.
const (
	maxRank  = 32
	maxDepth = 10_000 // of one expression
)

// Errorf returns an expression that carries an error, for builders written on top of this package.
func Errorf(format string, args ...any) Expr { return Expr{err: mistakef(format, args...)} }

// Failed returns a tensor that carries an error, for builders written on top of this package.
func Failed(err error) *Tensor { return wrap(nil, err) }

func failf(format string, args ...any) *Tensor { return Failed(mistakef(format, args...)) }

func wrap(t *ir.Tensor, err error) *Tensor { return (*Tensor)(ir.NewTensorHandle(t, err)) }

// mistakef prefixes an error with the place where the user's code called the builders.
func mistakef(format string, args ...any) error {
	err := fmt.Errorf(format, args...)
	if place := caller(); place != "" {
		return fmt.Errorf("%s: %w", place, err)
	}
	return err
}

// caller returns the file and line at which the user's code called the builders. A front end has no such place: it
// names the node or the field instead.
func caller() string {
	module := strings.TrimSuffix(reflect.TypeFor[Expr]().PkgPath(), "te")
	callers := make([]uintptr, 64)
	frames := runtime.CallersFrames(callers[:runtime.Callers(2, callers)])
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		local, _ := strings.CutPrefix(frame.Function, module)
		switch pkg, _, _ := strings.Cut(local, "."); {
		case pkg == "onnx" || pkg == "opspec":
			return ""
		case pkg != "te" && pkg != "ops" && !strings.HasPrefix(pkg, "internal/") && !strings.HasPrefix(pkg, "contrib/") || strings.HasSuffix(frame.File, "_test.go"):
			return fmt.Sprintf("%s:%d", filepath.Base(frame.File), frame.Line)
		}
	}
	return ""
}
