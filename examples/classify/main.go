// Command classify names what is in photographs, with an ImageNet classifier. It links no compiler and needs no cgo.
//
//	bench/run export --only resnet50 --models .
//	trivet compile resnet50.onnx -o resnet50.trivet --target cpu --target rocm:gfx942 --target cuda:sm_90
//	CGO_ENABLED=0 go build ./examples/classify
//	./classify resnet50.trivet imagenet-labels.txt photograph.jpg
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"image"
	_ "image/jpeg" // for image.Decode
	_ "image/png"  // likewise
	"io"
	"log"
	"math"
	"os"
	"slices"
	"strings"

	"golang.org/x/image/draw"

	"github.com/trivet/trivet"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ndarray/ndimage"
)

func main() {
	log.SetFlags(0)
	device := flag.String("device", "", "cpu, rocm:0, cuda:0 and so on (default: the best that the module has code for)")
	top := flag.Int("top", 5, "how many classes to print")
	flag.Usage = func() {
		log.Print("usage: classify [FLAG...] MODULE LABELS.txt PHOTOGRAPH...")
		flag.PrintDefaults()
	}
	if flag.Parse(); flag.NArg() < 3 || *top < 1 {
		flag.Usage()
		os.Exit(2)
	}
	c, err := open(flag.Arg(0), flag.Arg(1), *device)
	if err != nil {
		log.Fatal(err)
	}
	defer c.model.Close()
	for _, path := range flag.Args()[2:] {
		logits, err := c.logits(context.Background(), path)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%s, on %v with %s code:\n", path, c.model.Device(), c.model.Target())
		c.printLikeliest(os.Stdout, logits, *top)
	}
}

type classifier struct {
	model  *trivet.Model
	labels []string
	size   image.Point // of the model's input
}

func open(modulePath, labelsPath, device string) (*classifier, error) {
	text, err := os.ReadFile(labelsPath)
	if err != nil {
		return nil, err
	}
	c := &classifier{labels: strings.Split(strings.TrimSpace(strings.TrimPrefix(string(text), "\ufeff")), "\n")}
	if c.model, err = trivet.Open(modulePath, trivet.WithDevice(device)); err != nil {
		return nil, err
	}
	inputs := c.model.Inputs()
	if len(inputs) != 1 || len(inputs[0].Shape) != 4 || min(inputs[0].Shape[2].Size, inputs[0].Shape[3].Size) < 1 {
		defer c.model.Close()
		return nil, fmt.Errorf("%s must take one image, such as float32[1, 3, 224, 224]", modulePath)
	}
	c.size = image.Pt(inputs[0].Shape[3].Size, inputs[0].Shape[2].Size)
	return c, nil
}

// input reads a photograph, and scales its middle to the model's size.
func (c *classifier) input(path string) (*ndarray.NDArray, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	photograph, _, err := image.Decode(file)
	if err != nil {
		return nil, fmt.Errorf("read %s as JPEG or PNG: %w", path, err)
	}
	whole := photograph.Bounds()
	kept := image.Pt(min(whole.Dx(), whole.Dy()*c.size.X/c.size.Y), min(whole.Dy(), whole.Dx()*c.size.Y/c.size.X))
	middle := image.Rectangle{Max: kept}.Add(whole.Min).Add(whole.Size().Sub(kept).Div(2))
	scaled := image.NewRGBA(image.Rectangle{Max: c.size})
	draw.CatmullRom.Scale(scaled, scaled.Rect, photograph, middle, draw.Src, nil)
	return ndimage.FromImages(ndimage.ImageNet(), scaled)
}

func (c *classifier) logits(ctx context.Context, path string) ([]float32, error) {
	input, err := c.input(path)
	if err != nil {
		return nil, err
	}
	outputs, err := c.model.Run(ctx, map[string]*ndarray.NDArray{c.model.Inputs()[0].Name: input})
	if err != nil {
		return nil, err
	}
	logits, err := ndarray.Data[float32](outputs[c.model.Outputs()[0].Name])
	if err == nil && len(logits) != len(c.labels) {
		err = fmt.Errorf("the model has %d classes, but there are %d labels: want one on each line", len(logits), len(c.labels))
	}
	return logits, err
}

func (c *classifier) printLikeliest(w io.Writer, logits []float32, count int) {
	classes, largest, total := make([]int, len(logits)), slices.Max(logits), 0.0
	weight := func(class int) float64 { return math.Exp(float64(logits[class] - largest)) }
	for class := range classes {
		classes[class], total = class, total+weight(class)
	}
	slices.SortStableFunc(classes, func(a, b int) int { return cmp.Compare(logits[b], logits[a]) })
	for _, class := range classes[:min(count, len(classes))] {
		fmt.Fprintf(w, "%6.1f%%  %s\n", 100*weight(class)/total, strings.TrimSpace(c.labels[class]))
	}
}
