package main

import (
	"fmt"
	"slices"
	"time"
)

// samples are repeated measurements of one thing. Times are in milliseconds.
type samples []float64

func (s *samples) add(took time.Duration) { *s = append(*s, float64(took)/float64(time.Millisecond)) }

// measure runs work, and adds the time that it took.
func (s *samples) measure(work func()) {
	start := time.Now()
	work()
	s.add(time.Since(start))
}

// quantile returns the sample nearest to rank q, which is from 0 to 1. There must be at least one sample.
func (s samples) quantile(q float64) float64 {
	sorted := slices.Sorted(slices.Values(s))
	return sorted[int(q*float64(len(s)-1)+0.5)]
}

func (s samples) median() float64 { return s.quantile(0.5) }

func (s samples) sum() float64 {
	var sum float64
	for _, sample := range s {
		sum += sample
	}
	return sum
}

func (s samples) String() string { return s.format("%.1f (%.1f to %.1f)") }

// format fills a layout with the median, the lower quartile and the upper quartile. It returns "-" if there are no samples.
func (s samples) format(layout string) string {
	if len(s) == 0 {
		return "-"
	}
	return fmt.Sprintf(layout, s.median(), s.quantile(0.25), s.quantile(0.75))
}

// difference formats how much larger a's samples are than b's.
func difference(a, b samples) string {
	return pairwise(a, b, func(x, y float64) float64 { return x - y }).format("%+.1f (%+.1f to %+.1f)")
}

// ratio formats a's samples divided by b's.
func ratio(a, b samples) string {
	return pairwise(a, b, func(x, y float64) float64 { return x / y }).format("%.2fx (%.2f to %.2f)")
}

// pairwise combines the samples that were taken side by side. The result's quartiles then show how much
// the comparison varies, without the noise that both sides share.
func pairwise(a, b samples, combine func(x, y float64) float64) samples {
	var combined samples
	for i := range min(len(a), len(b)) {
		combined = append(combined, combine(a[i], b[i]))
	}
	return combined
}
