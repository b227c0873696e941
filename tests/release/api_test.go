//go:build linux

package release

import (
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/testing/promise"
)

func TestTheExportedAPIIsAsPromised(t *testing.T) {
	var paths []string
	for _, p := range publicPackages(t) {
		paths = append(paths, p.ImportPath)
	}
	exports := map[string]string{}
	for _, p := range list(t, append([]string{"-export", "-deps"}, paths...)...) {
		exports[p.ImportPath] = p.Export
	}
	loader := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })
	var lines []string
	for _, path := range paths {
		p, err := loader.Import(path)
		require.NoError(t, err)
		d := describer{p: p}
		for _, name := range p.Scope().Names() {
			d.object(p.Scope().Lookup(name))
		}
		lines = append(lines, d.lines...)
	}
	promise.Keep(t, "testdata/api.txt", lines)
}

// describer lists what a package exports, a line for each thing that a program could depend on.
type describer struct {
	p     *types.Package
	lines []string
}

func (d *describer) add(format string, args ...any) {
	d.lines = append(d.lines, strings.TrimPrefix(d.p.Path(), "github.com/trivet/")+": "+fmt.Sprintf(format, args...))
}

func (d *describer) object(object types.Object) {
	if !object.Exported() {
		return
	}
	switch object := object.(type) {
	case *types.Const:
		d.add("const %s %s = %s", object.Name(), d.spell(object.Type()), object.Val().ExactString())
	case *types.Var:
		d.add("var %s %s", object.Name(), d.spell(object.Type()))
	case *types.Func:
		d.add("func %s%s", object.Name(), d.signature(object.Signature()))
	case *types.TypeName:
		if named, ok := object.Type().(*types.Named); ok {
			d.named(named)
		} else {
			d.add("type %s = %s", object.Name(), d.spell(types.Unalias(object.Type())))
		}
	}
}

func (d *describer) named(t *types.Named) {
	name := t.Obj().Name()
	switch underlying := t.Underlying().(type) {
	case *types.Struct:
		d.add("type %s struct", name)
		for field := range underlying.Fields() {
			if field.Exported() {
				d.add("field %s.%s %s", name, field.Name(), d.spell(field.Type()))
			}
		}
	case *types.Interface:
		d.iface(name, underlying)
	default:
		d.add("type %s %s", name, d.spell(underlying))
	}
	for method := range t.Methods() {
		if method.Exported() {
			d.add("method (%s) %s%s", d.spell(method.Signature().Recv().Type()), method.Name(), d.signature(method.Signature()))
		}
	}
}

// iface puts an interface's methods on one line, since one more would break those who implement it.
func (d *describer) iface(name string, t *types.Interface) {
	var methods []string
	for method := range t.Methods() {
		if method.Exported() {
			methods = append(methods, method.Name()+d.signature(method.Signature()))
		}
	}
	d.add("type %s interface{%s}", name, strings.Join(methods, "; "))
	for embedded := range t.EmbeddedTypes() {
		if union, ok := embedded.(*types.Union); ok {
			for term := range union.Terms() {
				d.add("type %s admits %s", name, d.spell(types.NewUnion([]*types.Term{term})))
			}
		}
	}
}

// signature leaves out the parameters' names, which callers cannot depend on.
func (d *describer) signature(s *types.Signature) string {
	var generic, params, results []string
	for param := range s.TypeParams().TypeParams() {
		generic = append(generic, param.String()+" "+d.spell(param.Constraint()))
	}
	for param := range s.Params().Variables() {
		params = append(params, d.spell(param.Type()))
	}
	for result := range s.Results().Variables() {
		results = append(results, d.spell(result.Type()))
	}
	if last := len(params) - 1; s.Variadic() {
		params[last] = "..." + strings.TrimPrefix(params[last], "[]")
	}
	text := "(" + strings.Join(params, ", ") + ")"
	if generic != nil {
		text = "[" + strings.Join(generic, ", ") + "]" + text
	}
	if results != nil {
		text += " (" + strings.Join(results, ", ") + ")"
	}
	return text
}

func (d *describer) spell(t types.Type) string {
	if s, ok := t.(*types.Signature); ok {
		return "func" + d.signature(s)
	}
	return types.TypeString(t, func(p *types.Package) string {
		if p == d.p {
			return ""
		}
		return p.Name()
	})
}
