// Package ndimage turns images into the normalised arrays that vision models take.
package ndimage

import (
	"errors"
	"fmt"
	"image"
	"image/color"

	"github.com/trivet/trivet/ndarray"
)

// Options says how pixels become numbers: (value/255 - Mean) / Std for each of red, green and blue.
// The zero value gives values from 0 to 1, in the shape [images, 3, height, width].
type Options struct {
	Mean [3]float32
	Std  [3]float32 // 0 means 1
	// ChannelsLast gives the shape [images, height, width, 3].
	ChannelsLast bool
	// BGR stores blue first. Mean and Std still list red first.
	BGR bool
}

// ImageNet returns the normalisation of models that were trained on ImageNet.
func ImageNet() Options {
	return Options{Mean: [3]float32{0.485, 0.456, 0.406}, Std: [3]float32{0.229, 0.224, 0.225}}
}

// FromImages returns a float32 batch of images, which must all have one size. Alpha is dropped without
// blending, and grey is repeated in each channel.
func FromImages(options Options, images ...image.Image) (*ndarray.NDArray, error) {
	size, err := commonSize(images)
	if err != nil {
		return nil, err
	}
	pixels := size.X * size.Y
	shape, pixelStride, channelStride := []int{len(images), 3, size.Y, size.X}, 1, pixels
	if options.ChannelsLast {
		shape, pixelStride, channelStride = []int{len(images), size.Y, size.X, 3}, 3, 1
	}
	batch, err := ndarray.New(ndarray.Float32, shape...)
	if err != nil {
		return nil, err
	}
	data, err := ndarray.Data[float32](batch)
	if err != nil {
		return nil, err
	}
	var scale, shift [3]float32
	var offset [3]int
	for c, std := range options.Std {
		if std == 0 {
			std = 1
		}
		scale[c], shift[c], offset[c] = 1/(0xffff*std), -options.Mean[c]/std, c*channelStride
	}
	if options.BGR {
		offset[0], offset[2] = offset[2], offset[0]
	}
	for i, img := range images {
		at, origin, next := pixelReader(img), img.Bounds().Min, 3*pixels*i
		for y := range size.Y {
			for x := range size.X {
				pixel := at(origin.X+x, origin.Y+y)
				for c, value := range [3]uint16{pixel.R, pixel.G, pixel.B} {
					data[next+offset[c]] = float32(value)*scale[c] + shift[c]
				}
				next += pixelStride
			}
		}
	}
	return batch, nil
}

func commonSize(images []image.Image) (size image.Point, err error) {
	if len(images) == 0 {
		return size, errors.New("a batch needs at least one image")
	}
	for i, img := range images {
		if img == nil {
			return size, fmt.Errorf("image %d is nil", i)
		}
		if size = img.Bounds().Size(); size != images[0].Bounds().Size() {
			return size, fmt.Errorf("image %d has size %v but image 0 has %v: resize them first", i, size, images[0].Bounds().Size())
		}
	}
	return size, nil
}

// pixelReader returns the way to an image's colours without alpha multiplied in.
// The types that decoders usually return are read without an allocation for each pixel.
func pixelReader(img image.Image) func(x, y int) color.NRGBA64 {
	switch img := img.(type) {
	case *image.NRGBA:
		return func(x, y int) color.NRGBA64 { return widen(img.NRGBAAt(x, y)) }
	case *image.RGBA, *image.YCbCr, *image.Gray:
		direct, _ := img.(image.RGBA64Image)
		return func(x, y int) color.NRGBA64 { return unmultiply(direct.RGBA64At(x, y)) }
	}
	return func(x, y int) color.NRGBA64 {
		switch c := img.At(x, y).(type) {
		case color.NRGBA:
			return widen(c)
		case color.NRGBA64:
			return c
		default:
			r, g, b, a := c.RGBA()
			return unmultiply(color.RGBA64{R: uint16(r), G: uint16(g), B: uint16(b), A: uint16(a)})
		}
	}
}

func widen(c color.NRGBA) color.NRGBA64 {
	return color.NRGBA64{R: uint16(c.R) * 0x101, G: uint16(c.G) * 0x101, B: uint16(c.B) * 0x101}
}

func unmultiply(c color.RGBA64) color.NRGBA64 {
	if c.A == 0xffff {
		return color.NRGBA64(c)
	}
	plain, _ := color.NRGBA64Model.Convert(c).(color.NRGBA64)
	return plain
}
