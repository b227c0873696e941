package compiler

import (
	"context"
	"fmt"

	"github.com/trivet/trivet/compiler/internal/forms"
	"github.com/trivet/trivet/internal/ir"
)

// deriveAll finds the forms of each function that has some, once for all targets.
func deriveAll(funcs []*ir.Func) map[*ir.Func][]forms.Form {
	derived := map[*ir.Func][]forms.Form{}
	for _, fn := range funcs {
		derived[fn] = forms.Of(fn)
	}
	return derived
}

// addForms follows the addition of fn itself.
func (b *build) addForms(ctx context.Context, j *job, fn *ir.Func) error {
	for _, form := range b.forms[fn] {
		transformed, err := b.transform(ctx, j.target, form.Func, true)
		if err == nil {
			err = j.assembly.AddForm(ctx, form.Name, transformed, b.lowering(j, transformed))
		}
		if err != nil {
			return fmt.Errorf("its form %q: %w", form.Name, err)
		}
	}
	return nil
}
