package firestorestate_test

import (
	"context"
	"fmt"
	"log"

	"cloud.google.com/go/firestore"

	"github.com/fnguard/fnguard/breaker"
	"github.com/fnguard/fnguard/breaker/firestorestate"
)

// An operator's program can list the breakers of all instances.
func Example() {
	ctx := context.Background()
	db, err := firestore.NewClient(ctx, "my-project")
	if err != nil {
		log.Fatal(err)
	}
	registry := breaker.NewPanel(breaker.Options{Stores: []breaker.Store{firestorestate.New(db)}})
	fmt.Println(registry.Status(ctx))
}
