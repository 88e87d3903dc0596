package rig

import (
	"bytes"
	"image"
	"image/color"
	"image/draw"
	"image/png"
	"regexp"

	"github.com/agentshim/agentshim/internal/testenv"
)

// PNG returns a small image.
func PNG() []byte {
	picture := image.NewRGBA(image.Rect(0, 0, 64, 48))
	draw.Draw(picture, picture.Bounds(), image.NewUniform(color.RGBA{R: 200, A: 255}), image.Point{}, draw.Src)
	var encoded bytes.Buffer
	_ = png.Encode(&encoded, picture) // It writes to memory.
	return encoded.Bytes()
}

// AttachedPath returns the last path that a prompt gives for an attachment whose name ends so.
func AttachedPath(t testenv.T, prompt, name string) string {
	t.Helper()
	found := regexp.MustCompile(`- (/\S+`+regexp.QuoteMeta(name)+`) \(`).FindAllStringSubmatch(prompt, -1)
	if len(found) == 0 {
		t.Fatalf("no attachment %s in %q", name, prompt)
	}
	return found[len(found)-1][1]
}
