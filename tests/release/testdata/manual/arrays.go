package page

import (
	pictures "image"
)

var photo = pictures.NewRGBA(pictures.Rect(0, 0, 8, 6))
