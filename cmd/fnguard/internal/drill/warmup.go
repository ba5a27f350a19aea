package drill

import (
	"context"
	"fmt"

	"cloud.google.com/go/firestore"

	"github.com/fnguard/fnguard/emulator"
	"github.com/fnguard/fnguard/internal/firestoredb"
)

// warmFirestore triggers class loading and JIT compilation in a newly started emulator, so
// that only the instances are cold during the burst.
func warmFirestore(ctx context.Context, emu *emulator.Fleet) error {
	backend := emu.Backends().Firestore
	if backend.Addr == "" || backend.Attached {
		return nil
	}
	db, err := firestoredb.ConnectEmulator(ctx, backend.Addr, emu.Project())
	if err != nil {
		return err
	}
	defer db.Close()
	doc := db.Doc("warmup/warmup")
	if _, err := doc.Create(ctx, map[string]int{}); err != nil {
		return fmt.Errorf("warm Firestore up: %w", err)
	}
	for i := range 100 {
		read, err := doc.Get(ctx)
		if err == nil {
			_, err = doc.Update(ctx, []firestore.Update{{Path: "round", Value: i}}, firestore.LastUpdateTime(read.UpdateTime))
		}
		if err != nil {
			return fmt.Errorf("warm Firestore up: %w", err)
		}
	}
	return nil
}
