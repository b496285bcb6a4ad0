package plugins

import (
	"context"
	"errors"
	"sync"
	"testing"
)

func TestKeptLoadsOnlyForANewVersionOrAfterAFailure(t *testing.T) {
	kept, loads := new(sync.Map), 0
	for i, round := range []struct {
		version string
		err     error
		want    int
	}{{"a", nil, 1}, {"a", nil, 1}, {"b", errors.New("down"), 2}, {"b", nil, 3}, {"b", nil, 3}, {"a", nil, 4}} {
		got, err := Kept(t.Context(), &Env{kept: kept}, "key", round.version, func(context.Context) (int, error) {
			loads++
			return loads, round.err
		})
		if got != round.want || !errors.Is(err, round.err) {
			t.Errorf("round %d gave load %d, %v; want %d", i, got, err, round.want)
		}
	}
}
