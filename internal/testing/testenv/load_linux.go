package testenv

import "github.com/ebitengine/purego"

func load(name string) error {
	_, err := purego.Dlopen(name, purego.RTLD_LAZY|purego.RTLD_LOCAL)
	return err
}
