// Package blas runs matrix products in gonum, as steps of a compiled function on the CPU.
//
// It is pure Go, and several times slower than a generated kernel. It calls gonum's current implementation,
// so a program that passes a native BLAS to blas32.Use and blas64.Use gets that instead.
//
// Importing the package registers trivet.contrib.blas.matmul(a, b, c), which sets c to a times b.
package blas

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas32"
	"gonum.org/v1/gonum/blas/blas64"

	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/runtime/registry"
	"github.com/trivet/trivet/te"
)

const matMulName = "trivet.contrib.blas.matmul"

func init() { registry.MustRegister(matMulName, matMul) }

// MatMul returns the product [M,N] of a [M,K] and b [K,N], both float32 or both float64. Any size may be symbolic.
func MatMul(a, b *te.Tensor) *te.Tensor {
	if err := cmp.Or(a.Err(), b.Err()); err != nil {
		return te.Failed(err)
	}
	err := checkDTypes(a.DType(), b.DType())
	if a.Rank() != 2 || b.Rank() != 2 {
		err = fmt.Errorf("shapes are %v and %v: want matrices", a.Shape(), b.Shape())
	}
	if err != nil {
		return te.Failed(te.Errorf("BLAS product of %s and %s: %w", a.Name(), b.Name(), err).Err())
	}
	return te.Extern(matMulName, a.DType(), te.Shape{a.Dim(0), b.Dim(1)}, a, b).
		Require(a.Dim(1).Eq(b.Dim(0)), fmt.Sprintf("%s must have as many columns as %s has rows", a.Name(), b.Name()))
}

// Library returns the option that makes the compiler send the matrix products of CPU targets to gonum.
func Library() te.Library {
	return te.Library{Name: "blas", Device: ndarray.CPU, MatMul: func(a, b *te.Tensor) *te.Tensor {
		if c := MatMul(a, b); c.Err() == nil {
			return c
		}
		return nil
	}}
}

func checkDTypes(dtype ndarray.DType, others ...ndarray.DType) error {
	for _, other := range others {
		if other != dtype {
			return fmt.Errorf("mixed dtypes: %v and %v", dtype, other)
		}
	}
	if dtype != ndarray.Float32 && dtype != ndarray.Float64 {
		return fmt.Errorf("dtype is %v: want float32 or float64", dtype)
	}
	return nil
}

func matMul(_ context.Context, a, b, c *ndarray.NDArray) error {
	err := check(a, b, c)
	if err == nil && a.DType() == ndarray.Float32 {
		err = multiply(a, b, c, blas32.Implementation().Sgemm)
	} else if err == nil {
		err = multiply(a, b, c, blas64.Implementation().Dgemm)
	}
	if err != nil {
		return fmt.Errorf("call %s: %w", matMulName, err)
	}
	return nil
}

func check(a, b, c *ndarray.NDArray) error {
	if a.Rank() != 2 || b.Rank() != 2 || c.Rank() != 2 || a.Dim(1) != b.Dim(0) || c.Dim(0) != a.Dim(0) || c.Dim(1) != b.Dim(1) {
		return fmt.Errorf("shapes are %v, %v and %v: want [M K], [K N] and [M N]", a.Shape(), b.Shape(), c.Shape())
	}
	if c.Overlaps(a) || c.Overlaps(b) {
		return errors.New("the result shares memory with an operand")
	}
	return checkDTypes(a.DType(), b.DType(), c.DType())
}

type gemm[T any] func(transposeA, transposeB blas.Transpose, m, n, k int, alpha T, a []T, lda int, b []T, ldb int, beta T, c []T, ldc int)

func multiply[T float32 | float64](a, b, c *ndarray.NDArray, gemm gemm[T]) error {
	var data [3][]T
	for i, array := range [...]*ndarray.NDArray{a, b, c} {
		var err error
		if data[i], err = ndarray.Data[T](array); err != nil {
			return fmt.Errorf("argument %d: %w", i, err)
		}
	}
	m, n, k := c.Dim(0), c.Dim(1), a.Dim(1)
	if m == 0 || n == 0 || k == 0 { // BLAS refuses a row of no length
		clear(data[2])
		return nil
	}
	gemm(blas.NoTrans, blas.NoTrans, m, n, k, 1, data[0], k, data[1], n, 0, data[2], n)
	return nil
}
