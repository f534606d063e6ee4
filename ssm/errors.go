package ssm

import "errors"

// The kinds of failure that the whole library reports. Test for them with
// [errors.Is]; the message names the sequence, step and part concerned.
var (
	// ErrShape means that dimensions do not agree.
	ErrShape = errors.New("wrong shape")
	// ErrData means that data is empty or holds a value that it cannot have.
	ErrData = errors.New("invalid data")
	// ErrSettings means that a setting or a model's parameter is out of range.
	ErrSettings = errors.New("invalid settings")
	// ErrCapability means that a model lacks something that an algorithm needs.
	ErrCapability = errors.New("missing capability")
	// ErrNumerical means that a computation on valid input gave NaN or overflowed.
	ErrNumerical = errors.New("numerical failure")
	// ErrStored means that a checkpoint or a saved filter state is damaged,
	// comes from a later release, or belongs to another model.
	ErrStored = errors.New("unusable stored data")
)
