package api

import (
	"net/http"
	"slices"
)

// ImageType returns the media type of an image that models can see, or "" for any other content.
func ImageType(content []byte) string {
	mediaType := http.DetectContentType(content)
	if slices.Contains([]string{"image/png", "image/jpeg", "image/gif", "image/webp"}, mediaType) {
		return mediaType
	}
	return ""
}
