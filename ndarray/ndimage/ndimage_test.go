package ndimage_test

import (
	"fmt"
	"image"
	"image/color"
	"image/draw"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ndarray/ndimage"
)

func Example() {
	photo := image.NewRGBA(image.Rect(0, 0, 320, 240))
	batch, _ := ndimage.FromImages(ndimage.ImageNet(), photo)
	fmt.Println(batch.DType(), batch.Shape())
	// Output: float32 [1 3 240 320]
}

func valuesOf(t *testing.T, options ndimage.Options, images ...image.Image) []float32 {
	t.Helper()
	batch, err := ndimage.FromImages(options, images...)
	require.NoError(t, err)
	values, err := ndarray.Data[float32](batch)
	require.NoError(t, err)
	return values
}

func TestLayouts(t *testing.T) {
	img := image.NewNRGBA(image.Rect(-3, 7, -1, 8))
	img.Pix = []uint8{255, 0, 51, 255, 102, 153, 204, 0} // the second pixel is transparent
	assert.InDeltaSlice(t, []float32{1, 0.4, 0, 0.6, 0.2, 0.8}, valuesOf(t, ndimage.Options{}, img), 1e-6)
	assert.InDeltaSlice(t, []float32{0.2, 0, 1, 0.8, 0.6, 0.4, 0, 0, 0, 0, 0, 0},
		valuesOf(t, ndimage.Options{ChannelsLast: true, BGR: true}, img, image.NewGray(image.Rect(0, 0, 2, 1))), 1e-6)
	assert.InDeltaSlice(t, []float32{(1 - 0.485) / 0.229, (0.4 - 0.485) / 0.229, -0.456 / 0.224, (0.6 - 0.456) / 0.224, (0.2 - 0.406) / 0.225, (0.8 - 0.406) / 0.225},
		valuesOf(t, ndimage.ImageNet(), img), 1e-5)
}

func TestEveryKindOfImageGivesItsColour(t *testing.T) {
	box, orange := image.Rect(1, 1, 2, 2), color.NRGBA{R: 255, G: 153, B: 51, A: 255}
	halfClear := orange
	halfClear.A = 128
	photo := image.NewYCbCr(box, image.YCbCrSubsampleRatio444)
	photo.Y[0], photo.Cb[0], photo.Cr[0] = color.RGBToYCbCr(orange.R, orange.G, orange.B)
	images := []image.Image{photo, image.NewPaletted(box, color.Palette{halfClear})}
	for _, img := range []draw.Image{image.NewRGBA(box), image.NewRGBA64(box), image.NewNRGBA64(box), image.NewCMYK(box)} {
		img.Set(1, 1, orange)
		images = append(images, img)
	}
	multiplied := image.NewRGBA(box)
	multiplied.Set(1, 1, halfClear)
	for _, img := range append(images, multiplied) {
		assert.InDeltaSlice(t, []float32{1, 0.6, 0.2}, valuesOf(t, ndimage.Options{}, img), 0.01, "%T", img)
	}
}

func TestBadBatches(t *testing.T) {
	small, large := image.NewGray(image.Rect(0, 0, 2, 2)), image.NewGray(image.Rect(0, 0, 2, 3))
	for message, images := range map[string][]image.Image{
		"at least one": nil, "image 1 is nil": {small, nil}, "resize": {small, large}, "too large": {image.Black},
	} {
		_, err := ndimage.FromImages(ndimage.Options{}, images...)
		assert.ErrorContains(t, err, message)
	}
}
