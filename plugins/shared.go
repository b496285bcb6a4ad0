package plugins

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"sync"
)

// Shared calls load once in a round, for all the checks of this plugin that ask for the same key and type.
// They get the same value, and must not change it.
func Shared[T any](ctx context.Context, env *Env, key string, load func(context.Context) (T, error)) (T, error) {
	stored, loaded := env.shared.LoadOrStore(memoKey{reflect.TypeFor[T](), key}, &future[T]{done: make(chan struct{})})
	f := stored.(*future[T])
	if !loaded {
		// One check's deadline must not fail the others. The daemon ends all callbacks with the round.
		go func() {
			defer close(f.done)
			defer recoverInto(&f.err)
			f.value, f.err = load(context.WithoutCancel(ctx))
		}()
	}
	select {
	case <-f.done:
		return f.value, f.err
	case <-ctx.Done():
		var none T
		return none, fmt.Errorf("read %s: %w", key, ctx.Err())
	}
}

// Kept is Shared across rounds: load is called only if version differs from that of the last call with this key and type.
// Read the version before anything that load reads. A failure is not kept.
func Kept[T any](ctx context.Context, env *Env, key, version string, load func(context.Context) (T, error)) (T, error) {
	if env.kept == nil {
		return load(ctx)
	}
	id := memoKey{reflect.TypeFor[T](), key}
	if last, found := env.kept.Load(id); found && last.(versioned[T]).version == version {
		return last.(versioned[T]).value, nil
	}
	value, err := load(ctx)
	if err == nil {
		env.kept.Store(id, versioned[T]{version, value})
	}
	return value, err
}

type versioned[T any] struct {
	version string
	value   T
}

type memoKey struct {
	kind reflect.Type
	name string
}

type future[T any] struct {
	done  chan struct{}
	value T
	err   error
}

// nodesAtOnce bounds EachNode.
const nodesAtOnce = 128

// EachNode calls look for many nodes at once, and returns the findings in the nodes' order.
// An error becomes an Unknown finding about that node.
func EachNode(ctx context.Context, nodes []Node, look func(context.Context, Node) ([]Finding, error)) []Finding {
	found := make([][]Finding, len(nodes))
	slots := make(chan struct{}, nodesAtOnce)
	var wg sync.WaitGroup
	for i, node := range nodes {
		slots <- struct{}{}
		wg.Go(func() {
			var err error
			defer func() {
				if err != nil {
					found[i] = append(found[i], Unknown(node.Name, err.Error(), "fix the cause on this node's host, then try again"))
				}
				<-slots
			}()
			defer recoverInto(&err)
			found[i], err = look(ctx, node)
		})
	}
	wg.Wait()
	return slices.Concat(found...)
}

// recoverInto, when deferred, turns a panic into an error, so that the plugin's other checks go on.
func recoverInto(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("panic: %v", cause)
	}
}
