// Package ndarray holds the arrays that Trivet's functions take and return.
//
// An array is compact and row-major, and its type, shape and device never change. It may have no axes
// (one element) or an axis of length zero (none).
//
// An array on the CPU can wrap a Go slice without a copy, and needs no Close. An array on a GPU owns
// device memory until [NDArray.Close]. Views share their memory with the array they came from.
//
// Methods are safe to call from any goroutine. Elements are like those of a slice: do not write them
// while anything else reads or writes them.
package ndarray
