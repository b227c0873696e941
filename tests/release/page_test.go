package release

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// page is the Go of one page of the manual, as one program.
//
//   - Its blocks run in order, and each sees the variables of those before it. What they take for granted is
//     declared in testdata/manual: in every.go, and in a file named after the page.
//   - Imports may be left out. A block may hold imports, functions, types and //go:embed variables.
//   - Variables need not be used, and err need not be checked: an error still fails the test, unless the line's
//     comment starts with "fails", in which case success does.
//   - A block fenced as "go norun" needs hardware, so it is only compiled.
type page struct {
	imports      map[string]bool
	declarations strings.Builder
	statements   strings.Builder
	open         int // scopes
}

var (
	fenced      = regexp.MustCompile("(?ms)^ *```go( norun)?\n(.*?)^ *```$")
	declaration = regexp.MustCompile(`(?m)^(?://go:embed .*\nvar .*|(?:import|func|type) .*[({]\n(?s:.*?)^[)}]|(?:import|func|type) .*)`)
)

// readPage returns nil for a page with no code.
func readPage(path, text string) (*page, error) {
	blocks := fenced.FindAllStringSubmatchIndex(text, -1)
	if blocks == nil {
		return nil, nil
	}
	p := &page{imports: map[string]bool{}}
	for _, at := range blocks {
		if err := p.add(path, 1+strings.Count(text[:at[4]], "\n"), text[at[4]:at[5]], at[2] < 0); err != nil {
			return nil, err
		}
	}
	return p, nil
}

func (p *page) add(path string, line int, code string, runs bool) error {
	code = declaration.ReplaceAllStringFunc(code, func(found string) string {
		if strings.HasPrefix(found, "import") {
			p.imports[found] = true
		} else {
			before, _, _ := strings.Cut(code, found)
			fmt.Fprintf(&p.declarations, "//line %s:%d\n%s\n", path, line+strings.Count(before, "\n"), found)
		}
		return strings.Repeat("\n", strings.Count(found, "\n"))
	})
	code = fmt.Sprintf("package p; func _() {\n//line %s:%d\n%s}", path, line, code)
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, "", code, 0)
	if err != nil {
		return err
	}
	fmt.Fprintf(&p.statements, "if %v {\n", runs)
	function, _ := file.Decls[0].(*ast.FuncDecl)
	for _, statement := range function.Body.List {
		start, end := files.Position(statement.Pos()), files.Position(statement.End())
		comment, _, _ := strings.Cut(code[end.Offset:], "\n")
		p.addStatement(statement, code[start.Offset:end.Offset], fmt.Sprint(path, ":", start.Line), strings.Contains(comment, "// fails"))
	}
	if runs {
		p.open++
	} else {
		p.statements.WriteString("}\n")
	}
	return nil
}

func (p *page) addStatement(statement ast.Stmt, text, place string, fails bool) {
	var names []string
	switch statement := statement.(type) {
	case *ast.ReturnStmt: // the page goes on
		text, names = "err ="+strings.TrimPrefix(text, "return"), []string{"err"}
	case *ast.AssignStmt:
		for _, target := range statement.Lhs {
			if name, ok := target.(*ast.Ident); ok && name.Name != "_" {
				names = append(names, name.Name)
			}
		}
	}
	fmt.Fprintf(&p.statements, "//line %s\n%s\n", place, text)
	for _, name := range names {
		fmt.Fprintf(&p.statements, "_ = %s\n", name)
	}
	if slices.Contains(names, "err") {
		fmt.Fprintf(&p.statements, "if (err != nil) != %v { return failure(%q, err) }\n", fails, place)
	}
}

// source returns the page's Go file. Known has the path of each package that need not be imported, by name.
func (p *page) source(known map[string]string) (string, error) {
	body := fmt.Sprintf("%s\nfunc Run() (err error) {\nsetUp()\n%s%sreturn nil\n}\n", &p.declarations, &p.statements, strings.Repeat("}\n", p.open))
	file, err := parser.ParseFile(token.NewFileSet(), "", "package page\n"+body, 0)
	if err != nil {
		return "", err
	}
	imports := maps.Clone(p.imports)
	imports[`import _ "embed"`] = true
	written := strings.Join(slices.Collect(maps.Keys(imports)), "\n")
	for _, name := range file.Unresolved { // syntax is enough to find the names of packages
		if path, ok := known[name.Name]; ok && !regexp.MustCompile(`(?m)^(import)?\s*"`+path+`"`).MatchString(written) {
			imports[fmt.Sprintf("import %q", path)] = true
		}
	}
	return "package page\n" + strings.Join(slices.Sorted(maps.Keys(imports)), "\n") + "\n" + body, nil
}

func TestAPagesErrorsAreChecked(t *testing.T) {
	p, err := readPage("a.md", "Text.\n```go\nfile, err := os.Open(name)\n```\n```go norun\nerr = file.Close() // fails\n```\n")
	require.NoError(t, err)
	source, err := p.source(map[string]string{"os": "os", "file": "shadowed"})
	require.NoError(t, err)
	assert.Regexp(t, `(?s)import "os".*if true.*!= false { return failure\("a.md:3".*if false.*!= true { return failure\("a.md:6"`, source)
	assert.NotContains(t, source, "shadowed")
}
