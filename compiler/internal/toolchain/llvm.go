package toolchain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// system is an operating system, as GOOS spells it.
type system string

const here = system(runtime.GOOS)

var clangNames = []string{"clang-19", "clang-20", "clang-21", "clang-22", "clang-23", "clang"}

// installLLVM says how to get clang and lld.
func (s system) installLLVM() string {
	commands := map[system]string{"darwin": "brew install llvm lld", "windows": "winget install LLVM.LLVM"}
	return fmt.Sprintf("install clang and lld (%s)", cmp.Or(commands[s], "apt install clang-19 lld-19"))
}

// llvmFolders lists where installers put clang and lld without adding them to PATH.
func (s system) llvmFolders() (folders []string) {
	look := func(root string, patterns ...string) {
		if !filepath.IsAbs(root) {
			return
		}
		for _, pattern := range patterns {
			found, _ := fs.Glob(os.DirFS(root), pattern)    // the patterns are well formed
			for _, folder := range slices.Backward(found) { // the newest first
				folders = append(folders, filepath.Join(root, folder))
			}
		}
	}
	switch s {
	case "darwin":
		for _, homebrew := range []string{os.Getenv("HOMEBREW_PREFIX"), "/opt/homebrew", "/usr/local"} {
			look(homebrew, "opt/llvm/bin", "opt/lld/bin", "opt/llvm@*/bin", "opt/lld@*/bin")
		}
		look("/opt/local", "libexec/llvm-*/bin") // MacPorts
	case "windows":
		look(os.Getenv("ProgramFiles"), "LLVM/bin", "Microsoft Visual Studio/*/*/VC/Tools/Llvm/"+visualStudioArch+"/bin")
		look(os.Getenv("USERPROFILE"), "scoop/apps/llvm/current/bin")
		look(os.Getenv("SystemDrive")+`\`, "msys64/clang*/bin", "msys64/ucrt64/bin")
	}
	return folders
}

var visualStudioArch = map[string]string{"amd64": "x64", "arm64": "ARM64"}[runtime.GOARCH]

// clangs lists those that are installed, in the order in which to try them. Apple's comes last: it is always on PATH,
// even where it only offers to install itself, and it cannot compile for AMD GPUs.
func (s system) clangs() (found []command) {
	candidates := slices.Clone(clangNames)
	for _, folder := range s.llvmFolders() {
		candidates = append(candidates, filepath.Join(folder, "clang"))
	}
	found = lookCommands(candidates...)
	if at := slices.IndexFunc(found, func(c command) bool { return c[0] == "/usr/bin/clang" }); at >= 0 && s == "darwin" {
		found = slices.Concat(found[:at], found[at+1:], found[at:at+1])
	}
	return found
}

// withLinker returns a clang that finds ld.lld. Homebrew installs the two apart.
func (s system) withLinker(ctx context.Context, clang command) (command, error) {
	linker, err := clang.ask(ctx, "-print-prog-name=ld.lld")
	if err != nil {
		return nil, err
	}
	if lookCommand(strings.TrimSpace(linker)) != nil {
		return clang, nil
	}
	for _, folder := range s.llvmFolders() {
		if lookCommand(filepath.Join(folder, "ld.lld")) != nil {
			return append(slices.Clip(clang), "-B"+folder), nil
		}
	}
	return nil, fmt.Errorf("%s has no ld.lld", clang[0])
}

// crossCC returns a compiler that makes ELF libraries for an architecture, whatever this machine's own format.
func (s system) crossCC(ctx context.Context, arch string) (command, error) {
	var unfit []error
	for _, clang := range s.clangs() {
		clang, err := s.withLinker(ctx, clang)
		if err == nil {
			return append(clang, "--target="+triples[arch]), nil
		}
		unfit = append(unfit, err)
	}
	advice := fmt.Errorf("no compiler for %s code found on %s/%s: %s", arch, s, runtime.GOARCH, s.installLLVM())
	return nil, cmp.Or(ctx.Err(), errors.Join(advice, errors.Join(unfit...)))
}
