package onnx

// For the tests outside the package.
var (
	ErrInternal = errInternal
	Target      = target
	Device      = device
)
