package firestorerecords_test

import (
	"context"
	"fmt"
	"log"

	"cloud.google.com/go/firestore"

	"github.com/fnguard/fnguard/limiter/anomaly/firestorerecords"
)

// Give the records to anomaly.Config. They also tell a program which tiers admins have edited.
func Example() {
	ctx := context.Background()
	db, err := firestore.NewClient(ctx, "my-project")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(firestorerecords.New(db).Tiers(ctx, "api"))
}
