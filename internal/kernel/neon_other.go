//go:build !arm64 || noasm

package kernel

func multiplyNEON(Precision, *Product, int) (cols int) { return 0 }
