// Package service tests compiled models as a server uses them: under load, out of memory, at huge sizes and in a
// bare root. The root package's tests do the same to the runtime alone, with kernels written by hand.
package service
