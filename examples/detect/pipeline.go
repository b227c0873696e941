package main

import (
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

// pipeline is what happens around a detector.
type pipeline struct {
	limit             int // of boxes for each frame
	minScore, overlap float64
	corners           bool // the model gives x₁, y₁, x₂, y₂, not a centre and a size
}

// around wraps a model that takes images [batch, 3, height, width] from 0 to 1, and gives boxes [batch, 4, anchors]
// and scores [batch, classes, anchors], apart or joined as YOLOv8 has them.
//
// The result takes frames, uint8 [batch, height, width, 3] of any size. It gives the corners of boxes in the frame's
// pixels, their scores and their classes, best first. After the last box, the class is −1.
func (p pipeline) around(model *te.Func) *te.Func {
	image := model.Inputs()[0]
	frames := te.Placeholder("frames", ndarray.Uint8, image.Dim(0), te.Size("frame_height"), te.Size("frame_width"), te.Const(3))
	pixels := ops.Cast(ops.Transpose(frames, 0, 3, 1, 2), ndarray.Float32)
	resized := ops.Resize(pixels, image.Shape(), ops.ResizeOptions{Interpolation: ops.Linear})
	outputs := model.Apply(ops.Map(func(x te.Expr) te.Expr { return x.Div(te.Const(255)).Cast(image.DType()) }, resized))
	if len(outputs) == 1 {
		outputs = ops.Split(outputs[0], 1, te.Const(4), outputs[0].Dim(1).Sub(te.Const(4)))
	}
	boxes := p.toCorners(ops.Cast(outputs[0], ndarray.Float32))
	scores, classes := ops.Cast(ops.Max(outputs[1], 1), ndarray.Float32), ops.ArgMax(outputs[1], 1)

	picks := ops.NonMaxSuppression(boxes, scores, p.limit, ops.SuppressionOptions{Overlap: p.overlap, MinScore: p.minScore, Classes: classes})
	picked := func(n, i te.Expr, x *te.Tensor, otherwise int, rest ...te.Expr) te.Expr {
		anchor := picks.At(n, i)
		return te.Select(anchor.Lt(te.Const(0)), te.Const(otherwise), x.At(append([]te.Expr{n, anchor}, rest...)...))
	}
	ratio := func(from, to te.Expr) te.Expr { return to.Cast(ndarray.Float32).Div(from.Cast(ndarray.Float32)) }
	return te.NewFunc("detect", []*te.Tensor{frames},
		te.Compute("boxes", append(picks.Shape(), te.Const(4)), func(n, i, corner te.Expr) te.Expr {
			isX := corner.Mod(te.Const(2)).Eq(te.Const(0))
			return picked(n, i, boxes, 0, corner).Mul(te.Select(isX, ratio(image.Dim(3), frames.Dim(2)), ratio(image.Dim(2), frames.Dim(1))))
		}),
		te.Compute("scores", picks.Shape(), func(n, i te.Expr) te.Expr { return picked(n, i, scores, 0) }),
		te.Compute("classes", picks.Shape(), func(n, i te.Expr) te.Expr { return picked(n, i, classes, -1) }),
	).Typical(map[string]int{"frame_height": 720, "frame_width": 1280, image.Dim(0).String(): 1})
}

// toCorners turns the model's boxes into [batch, anchors, 4].
func (p pipeline) toCorners(boxes *te.Tensor) *te.Tensor {
	if !p.corners {
		parts := ops.Split(boxes, 1, te.Const(2), te.Const(2))
		centre, half := parts[0], ops.Map(te.Const(0.5).Mul, parts[1])
		boxes = ops.Concat(1, ops.Map(te.Expr.Sub, centre, half), ops.Map(te.Expr.Add, centre, half))
	}
	return ops.Transpose(boxes, 0, 2, 1)
}
