// Package costfit fits the numbers of a cost model to measured times. It calls the model itself, so there is no second
// copy of its formula. bench/fit-gpu-costs is the way to run it.
package costfit

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"

	"gonum.org/v1/gonum/diff/fd"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
)

// Cost is a positive number that a model reads.
type Cost struct {
	Name  string
	Value *float64
}

// Fields returns the float64 fields of a struct, and of the structs in it.
func Fields[T any](costs *T) []Cost { return fields("", reflect.ValueOf(costs).Elem()) }

func fields(prefix string, v reflect.Value) (found []Cost) {
	for field, value := range v.Fields() {
		switch value.Kind() {
		case reflect.Float64:
			found = append(found, Cost{prefix + field.Name, value.Addr().Interface().(*float64)})
		case reflect.Struct:
			found = append(found, fields(prefix+field.Name+".", value)...)
		}
	}
	return found
}

// Sample is a measured time, and the model's estimate of it under the costs as they are when it is called.
type Sample struct {
	Measured float64
	Estimate func() float64
}

// Error returns the root mean square of the logarithms of estimate over measurement: 0.05 is about 5%.
func Error(samples []Sample) float64 {
	misses := make([]float64, len(samples))
	fillMisses(misses, samples)
	return floats.Norm(misses, 2) / math.Sqrt(float64(len(samples)))
}

func fillMisses(misses []float64, samples []Sample) {
	for i, s := range samples {
		misses[i] = math.Log(s.Estimate() / s.Measured)
	}
}

const (
	// anchor weighs a cost's distance from its first value against one sample's miss. It keeps in place the costs
	// that the samples say nothing of.
	anchor       = 0.03
	maxRounds    = 50
	maxHalvings  = 10
	smallestGain = 1e-3 // of the misses, for another round to be worth taking
)

// Fit changes the costs to minimise Error. It takes Gauss-Newton steps in their logarithms, which keeps them positive.
func Fit(costs []Cost, samples []Sample) error {
	if len(samples) < len(costs) {
		return fmt.Errorf("%d timings cannot fit %d costs: record more", len(samples), len(costs))
	}
	if slices.ContainsFunc(samples, func(s Sample) bool { return s.Measured <= 0 }) {
		return errors.New("a measured time is not positive: record again")
	}
	first := make([]float64, len(costs))
	for i, c := range costs {
		if first[i] = *c.Value; first[i] <= 0 {
			return fmt.Errorf("%s is %v: start it from a positive guess", c.Name, first[i])
		}
	}
	n, rows := len(costs), len(samples)+len(costs)
	evaluate := func(misses, moves []float64) {
		for i, c := range costs {
			*c.Value, misses[i] = first[i]*math.Exp(moves[i]), anchor*moves[i]
		}
		fillMisses(misses[n:], samples)
	}
	moves, misses, jacobian := make([]float64, n), make([]float64, rows), mat.NewDense(rows, n, nil)
	evaluate(misses, moves)
	for range maxRounds {
		fd.Jacobian(jacobian, evaluate, moves, &fd.JacobianSettings{OriginValue: misses})
		var step mat.VecDense
		if err := step.SolveVec(jacobian, mat.NewVecDense(rows, misses)); err != nil {
			return fmt.Errorf("fit costs: %w", err)
		}
		before := floats.Norm(misses, 2)
		moves = descend(evaluate, misses, moves, step.RawVector().Data)
		if floats.Norm(misses, 2) > before*(1-smallestGain) {
			break
		}
	}
	return nil
}

// descend takes the longest part of a step that lessens the misses, and leaves the model evaluated there.
func descend(evaluate func(misses, moves []float64), misses, moves, step []float64) []float64 {
	before, next := floats.Norm(misses, 2), make([]float64, len(moves))
	for halvings := range maxHalvings {
		floats.AddScaledTo(next, moves, -math.Ldexp(1, -halvings), step)
		evaluate(misses, next)
		if floats.Norm(misses, 2) < before {
			return next
		}
	}
	evaluate(misses, moves)
	return moves
}
