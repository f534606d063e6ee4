package kernel

const hasNative = false

func invoke(*Call, int) { panic("kernel: no assembly") }

// Mode is a saved floating-point mode.
type Mode struct{}

// FlushDenormals treats denormal numbers as zero until Restore.
func FlushDenormals() Mode { return Mode{} }

// Restore ends FlushDenormals.
func (Mode) Restore() {}
