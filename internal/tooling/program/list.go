package program

import (
	"bytes"
	"context"
	"encoding/json"
)

// List runs `go list` in dir and decodes each object that it prints. The
// arguments must include -json.
func List[T any](ctx context.Context, dir string, env []string, args ...string) ([]T, error) {
	out, err := Output(ctx, dir, env, "go", append([]string{"list"}, args...)...)
	if err != nil {
		return nil, err
	}
	var items []T
	for decoder := json.NewDecoder(bytes.NewReader(out)); decoder.More(); {
		var item T
		if err := decoder.Decode(&item); err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	return items, nil
}
