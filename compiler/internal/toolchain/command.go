package toolchain

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/trivet/trivet/internal/temporary"
)

// command is a compiler's absolute path, followed by any arguments that always go with it.
type command []string

// lookCommand returns the first of the programs that is installed, or nil.
func lookCommand(programs ...string) command {
	for _, program := range programs {
		if path, err := exec.LookPath(program); err == nil {
			if path, err = filepath.Abs(path); err == nil {
				return command{path}
			}
		}
	}
	return nil
}

// lookCommands returns all the programs that are installed, once each.
func lookCommands(programs ...string) (found []command) {
	for _, program := range programs {
		c := lookCommand(program)
		if c != nil && !slices.ContainsFunc(found, func(seen command) bool { return seen[0] == c[0] }) {
			found = append(found, c)
		}
	}
	return found
}

// identity is the same by whichever link the compiler was found, so that a change of PATH keeps the cache.
func (c command) identity() []string {
	program, err := filepath.EvalSymlinks(c[0])
	if err != nil {
		return c
	}
	return slices.Concat([]string{program, filepath.Base(c[0])}, c[1:]) // one program may act by the name that it is called
}

// run runs the command in dir, where its temporary files go too, and returns what it printed.
func (c command) run(ctx context.Context, dir string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, c[0], slices.Concat(c[1:], args)...) //nolint:gosec // The user chooses the compiler.
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), "LC_ALL=C")
	if dir != "" {
		cmd.Env = append(cmd.Env, "TMPDIR="+dir, "TMP="+dir) // Windows reads the second
	}
	cmd.WaitDelay = time.Second
	killChildrenOnCancel(cmd)
	output, err := cmd.CombinedOutput()
	if ctx.Err() != nil {
		return "", ctx.Err()
	}
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", c[0], err, excerpt(string(output)))
	}
	return string(output), nil
}

// excerpt keeps the start of a compiler's log, where the first error is.
func excerpt(log string) string {
	const limit = 4000
	if len(log) > limit {
		log = log[:limit] + "..."
	}
	return strings.TrimSpace(log)
}

// answers remembers what compilers said about themselves.
var answers sync.Map

func (c command) ask(ctx context.Context, question string) (string, error) {
	key := keyOf(c, []string{question})
	if answer, ok := answers.Load(key); ok {
		if text, ok := answer.(string); ok {
			return text, nil
		}
	}
	answer, err := c.run(ctx, "", question)
	if err == nil {
		answers.Store(key, answer)
	}
	return answer, err
}

func (c command) version(ctx context.Context) (string, error) {
	answer, err := c.ask(ctx, "--version")
	return firstLine(answer), err
}

func firstLine(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	return strings.TrimSpace(line)
}

// job is a series of runs of one command. Files have fixed relative names, so no path reaches the code.
type job struct {
	inputs  map[string][]byte
	runs    [][]string
	outputs []string
}

func (c command) do(ctx context.Context, j job) ([][]byte, error) {
	dir, err := temporary.Make(func() (string, error) { return os.MkdirTemp("", "trivet-") })
	if err != nil {
		return nil, fmt.Errorf("the compiler needs a writable TMPDIR: %w", err)
	}
	defer temporary.Remove(dir)
	if dir, err = filepath.Abs(dir); err != nil {
		return nil, err
	}
	for name, contents := range j.inputs {
		if err := os.WriteFile(filepath.Join(dir, name), contents, 0o600); err != nil {
			return nil, err
		}
	}
	for _, args := range j.runs {
		if _, err := c.run(ctx, dir, args...); err != nil {
			return nil, err
		}
	}
	outputs := make([][]byte, len(j.outputs))
	for i, name := range j.outputs {
		if outputs[i], err = os.ReadFile(filepath.Join(dir, name)); err != nil { //nolint:gosec // Our own directory.
			return nil, err
		}
	}
	return outputs, nil
}
