package ssm

// Dataset is a collection of sequences, which may be read or generated on demand.
type Dataset interface {
	// Len returns the number of sequences.
	Len() int
	// Sequence returns sequence i, the same each time. It is called from
	// several goroutines at once, and its result is not modified.
	Sequence(i int) (Sequence, error)
}

// Sequences is a [Dataset] in memory.
type Sequences []Sequence

// Len returns the number of sequences.
func (s Sequences) Len() int { return len(s) }

// Sequence returns sequence i.
func (s Sequences) Sequence(i int) (Sequence, error) { return s[i], nil }
