//go:build !noasm

package factor

import "golang.org/x/sys/cpu"

var vectorised = cpu.X86.HasAVX2 && cpu.X86.HasFMA

func reflect(row, change, sources []float64, stride int, pending, weighted []float64, old, inverse, ofOld, ofNew float64) {
	if vectorised {
		reflectAVX2(row, change, sources, stride, pending, weighted, old, inverse, ofOld, ofNew)
	} else {
		reflectGo(row, change, sources, stride, pending, weighted, old, inverse, ofOld, ofNew)
	}
}

func loadings(dst, triangle []float64, stride, n int, h []float64) {
	if vectorised {
		loadingsAVX2(dst, triangle, stride, n, h)
	} else {
		loadingsGo(dst, triangle, stride, n, h)
	}
}

func sweep(sum, triangle []float64, stride int, ofSum, ofRow []float64) {
	if vectorised {
		sweepAVX2(sum, triangle, stride, ofSum, ofRow)
	} else {
		sweepGo(sum, triangle, stride, ofSum, ofRow)
	}
}

func multiply(dst []float64, dstStride int, a []float64, aRow, aCol int, b []float64, bStride, rows, depth, width, slant int) {
	if vectorised {
		multiplyAVX2(dst, dstStride, a, aRow, aCol, b, bStride, rows, depth, width, slant)
	} else {
		multiplyGo(dst, dstStride, a, aRow, aCol, b, bStride, rows, depth, width, slant)
	}
}

func addScaled(dst []float64, by float64, src []float64) {
	if vectorised {
		addScaledAVX2(dst, by, src[:len(dst)])
	} else {
		addScaledGo(dst, by, src)
	}
}

func takeColumn(column, weighted, weights, pending []float64, by float64, data []float64, stride int) float64 {
	if vectorised {
		return takeColumnAVX2(column, weighted, weights, pending, by, data, stride)
	}
	return takeColumnGo(column, weighted, weights, pending, by, data, stride)
}

func downweight(weights, loading, weighted []float64, variance float64) float64 {
	if !vectorised {
		return downweightGo(weights, loading, weighted, variance)
	}
	whole := len(weights) &^ (Lanes - 1)
	if whole < len(weights) {
		variance = downweightGo(weights[whole:], loading[whole:], weighted[whole:], variance)
	}
	return downweightAVX2(weights[:whole], loading, weighted, variance)
}
