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

func (s samples) String() string { return s.format("%.1f (%.1f to %.1f)") }

func (s samples) format(layout string) string {
	if len(s) == 0 {
		return "-"
	}
	return fmt.Sprintf(layout, s.median(), s.quantile(0.25), s.quantile(0.75))
}

// paired combines the samples that were taken side by side, so that a spread is that of the comparison.
func (s samples) paired(other samples, combine func(a, b float64) float64) (pairs samples) {
	for i := range min(len(s), len(other)) {
		pairs = append(pairs, combine(s[i], other[i]))
	}
	return pairs
}

func (s samples) over(other samples) string {
	return s.paired(other, func(a, b float64) float64 { return a - b }).format("%+.1f (%+.1f to %+.1f)")
}

func (s samples) times(other samples) string {
	return s.paired(other, func(a, b float64) float64 { return a / b }).format("%.2fx (%.2f to %.2f)")
}
