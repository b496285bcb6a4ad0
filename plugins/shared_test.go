package plugins

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestSharedLoadsOnceAndOutlivesItsFirstCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		env, loads := &Env{}, 0
		load := func(ctx context.Context) (int, error) {
			time.Sleep(time.Second)
			loads++
			return loads, ctx.Err()
		}
		hasty, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		if _, err := Shared(hasty, env, "n", load); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("the hasty caller got %v", err)
		}
		if n, err := Shared(t.Context(), env, "n", load); n != 1 || err != nil {
			t.Errorf("the patient caller got %d, %v; want the first load", n, err)
		}
		if _, err := Shared(t.Context(), env, "n", func(context.Context) (string, error) { panic("oops") }); err == nil || err.Error() != "panic: oops" {
			t.Errorf("another type under the same key got %v; want its own panic", err)
		}
	})
}

func TestEachNodeConfinesAPanicToItsNode(t *testing.T) {
	got := EachNode(t.Context(), []Node{{Name: "w1"}, {Name: "w2"}}, func(_ context.Context, node Node) ([]Finding, error) {
		if node.Name == "w1" {
			panic("oops")
		}
		return []Finding{Info(node.Name, "fine")}, nil
	})
	if len(got) != 2 || got[0].Subject != "w1" || !got[0].Blocks() || got[1] != Info("w2", "fine") {
		t.Errorf("findings = %+v", got)
	}
}
