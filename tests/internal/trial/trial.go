// Package trial calls compiled functions on guarded memory and judges what they did. It links no compiler, so a
// program for another architecture can do the same under an emulator.
package trial

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/trivet/trivet"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/runtime"
)

// Call is one set of inputs, and what a function must make of them.
type Call struct {
	Function     string
	Inputs, Want Arrays
	Tolerance    testenv.Tolerance
	// Elementwise measures each element's error against that element, not against the largest.
	Elementwise bool
	// Fails, if set, is part of the error that the call must return. Want then gives only shapes.
	Fails string
}

// Run makes the call on a device, once for each placement of its arrays.
func (c Call) Run(ctx context.Context, module *runtime.Module, device string, placements []Placement) error {
	model, err := trivet.FromModule(module, trivet.WithDevice(device), trivet.WithFunction(c.Function))
	if err != nil {
		return err
	}
	for _, placement := range placements {
		if err := c.run(ctx, model, placement); err != nil {
			return fmt.Errorf("%v, with arrays %v: %w", c.Inputs, placement, err)
		}
	}
	return nil
}

func (c Call) run(ctx context.Context, model *trivet.Model, placement Placement) (err error) {
	var all []*placed
	defer func() {
		for _, p := range all {
			err = errors.Join(err, p.close())
		}
	}()
	placeAll := func(arrays Arrays, isInput bool) (map[string]*ndarray.NDArray, error) {
		views := map[string]*ndarray.NDArray{}
		for _, name := range slices.Sorted(maps.Keys(arrays)) {
			p, err := placement.place(ctx, model.Device(), name, arrays[name], isInput)
			if err != nil {
				return nil, err
			}
			all, views[name] = append(all, p), p.view
		}
		return views, nil
	}
	inputs, err := placeAll(c.Inputs, true)
	if err != nil {
		return err
	}
	outputs, err := placeAll(c.Want, false)
	if err != nil {
		return err
	}

	switch err := model.RunInto(ctx, inputs, outputs); {
	case c.Fails == "" && err != nil:
		return err
	case c.Fails != "" && (err == nil || !strings.Contains(err.Error(), c.Fails)):
		return errors.Join(fmt.Errorf("want an error with %q", c.Fails), err)
	}
	for _, p := range all {
		got, err := p.read(ctx)
		if err == nil && !p.isInput && c.Fails == "" {
			err = c.compare(c.Want[p.name], got)
		}
		if err != nil {
			return fmt.Errorf("%q: %w", p.name, err)
		}
	}
	return nil
}

func (c Call) compare(want, got *ndarray.NDArray) error {
	if !c.Elementwise {
		return testenv.CompareArrays(want, got, c.Tolerance)
	}
	var wrong []error
	for i := 0; i < want.Len() && len(wrong) < 10; i++ {
		w, errW := want.View(i*want.DType().Size(), want.DType())
		g, errG := got.View(i*want.DType().Size(), want.DType())
		if err := errors.Join(errW, errG); err != nil {
			return err
		}
		if testenv.CompareArrays(w, g, c.Tolerance) != nil {
			wrong = append(wrong, fmt.Errorf("element %d of %v is %v, want %v", i, want.Shape(), g, w))
		}
	}
	return errors.Join(wrong...)
}
