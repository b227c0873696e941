// Command detect finds objects with a YOLO-like ONNX model. Resizing, normalising and non-maximum suppression are
// written in Go and compiled into the same module, so raw frames go in and boxes come out, on any device.
//
//	go run ./examples/detect yolov8n.onnx street.jpg
//	go run ./examples/detect -o detect.trivet -targets cpu,rocm:gfx942 yolov8n.onnx
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"image"
	"image/draw"
	_ "image/jpeg" // for image.Decode
	_ "image/png"  // likewise
	"io"
	"log"
	"os"
	"slices"
	"strings"

	"github.com/trivet/trivet"
	"github.com/trivet/trivet/compiler"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/onnx"
	"github.com/trivet/trivet/te"
)

type settings struct {
	pipeline
	model, module, targets string
}

func main() {
	log.SetFlags(0)
	var s settings
	flag.IntVar(&s.limit, "limit", 100, "the most boxes in a frame")
	flag.Float64Var(&s.minScore, "score", 0.25, "the score that a box must exceed")
	flag.Float64Var(&s.overlap, "overlap", 0.45, "the intersection over union at which a better box of its class hides a box")
	flag.BoolVar(&s.corners, "corners", false, "the model gives corners, not centres and sizes")
	flag.StringVar(&s.module, "o", "", "keep the module in this `file`, such as detect.trivet")
	flag.StringVar(&s.targets, "targets", "cpu", "what to compile for, separated by commas")
	if flag.Parse(); flag.NArg() == 0 {
		log.Print("usage: detect [FLAG...] MODEL.onnx [PHOTOGRAPH...]")
		flag.PrintDefaults()
		os.Exit(2)
	}
	s.model = flag.Arg(0)
	if err := run(context.Background(), os.Stdout, s, flag.Args()[1:]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, w io.Writer, s settings, photographs []string) error {
	model, err := compile(ctx, s)
	if err != nil {
		return err
	}
	defer model.Close()
	for _, path := range photographs {
		frames, err := readFrame(path)
		if err != nil {
			return err
		}
		outputs, err := model.Run(ctx, map[string]*ndarray.NDArray{"frames": frames})
		if err != nil {
			return err
		}
		fmt.Fprintf(w, "%s:\n", path)
		if err := printBoxes(w, outputs); err != nil {
			return err
		}
	}
	return nil
}

func compile(ctx context.Context, s settings) (*trivet.Model, error) {
	detector, err := onnx.ReadFile(s.model)
	if err != nil {
		return nil, err
	}
	if inputs := detector.Inputs(); len(inputs) != 1 || inputs[0].Rank() != 4 || !isFixed(inputs[0].Shape()[1:]) {
		return nil, fmt.Errorf("%s must take one image of a fixed size, such as float32[1, 3, 640, 640]", s.model)
	}
	module, err := compiler.Build(ctx, compiler.Options{Targets: strings.Split(s.targets, ",")}, s.around(detector))
	if err != nil {
		return nil, err
	}
	if s.module != "" {
		if err := module.SaveToFile(s.module, "trivet"); err != nil {
			return nil, errors.Join(err, module.Close())
		}
	}
	return trivet.FromModule(module)
}

func isFixed(shape te.Shape) bool {
	return !slices.ContainsFunc(shape, func(extent te.Expr) bool { _, fixed := extent.Int(); return !fixed })
}

// readFrame returns a photograph as a camera would deliver it: uint8 [1, height, width, 3].
func readFrame(path string) (*ndarray.NDArray, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	photograph, _, err := image.Decode(file)
	if err != nil {
		return nil, fmt.Errorf("read %s as JPEG or PNG: %w", path, err)
	}
	rgba := image.NewRGBA(photograph.Bounds())
	draw.Draw(rgba, rgba.Rect, photograph, rgba.Rect.Min, draw.Src)
	rgb := make([]uint8, 0, len(rgba.Pix)/4*3)
	for pixel := range slices.Chunk(rgba.Pix, 4) {
		rgb = append(rgb, pixel[:3]...)
	}
	return ndarray.FromSlice(rgb, 1, rgba.Rect.Dy(), rgba.Rect.Dx(), 3)
}

func printBoxes(w io.Writer, outputs map[string]*ndarray.NDArray) error {
	boxes, errBoxes := ndarray.Data[float32](outputs["boxes"])
	scores, errScores := ndarray.Data[float32](outputs["scores"])
	classes, errClasses := ndarray.Data[int64](outputs["classes"])
	if err := errors.Join(errBoxes, errScores, errClasses); err != nil {
		return err
	}
	for i := 0; i < len(classes) && classes[i] >= 0; i++ {
		box := boxes[4*i:]
		fmt.Fprintf(w, "  class %d, score %.3f, from (%.1f, %.1f) to (%.1f, %.1f)\n", classes[i], scores[i], box[0], box[1], box[2], box[3])
	}
	return nil
}
