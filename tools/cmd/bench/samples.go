package main

import (
	"fmt"
	"slices"
	"time"
)

// samples are times in milliseconds.
type samples []float64

func (s *samples) add(took time.Duration) { *s = append(*s, float64(took)/float64(time.Millisecond)) }

func (s *samples) time(work func()) {
	start := time.Now()
	work()
	s.add(time.Since(start))
}

func (s samples) quantile(q float64) float64 {
	return slices.Sorted(slices.Values(s))[int(q*float64(len(s)-1)+0.5)]
}

func (s samples) median() float64 { return s.quantile(0.5) }

func (s samples) String() string {
	if len(s) == 0 {
		return "-"
	}
	return fmt.Sprintf("%.1f (%.1f-%.1f)", s.median(), s.quantile(0.25), s.quantile(0.75))
}
