package fault

import "errors"

// ErrBadInput is matched by the errors that BadInput marks.
var ErrBadInput = errors.New("bad input")

type badInput struct{ error }

func (b badInput) Unwrap() []error { return []error{b.error, ErrBadInput} }

// BadInput marks an error, if there is one, as the caller's doing. Its text stays.
func BadInput(err error) error {
	if err == nil {
		return nil
	}
	return badInput{err}
}
