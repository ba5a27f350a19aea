package firestoredb

import (
	"context"
	"errors"
	"fmt"

	"cloud.google.com/go/firestore"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// versionField holds the format version of a document.
const versionField = "version"

// ErrNewerVersion is wrapped by the error for a document that this code must not replace.
var ErrNewerVersion = errors.New("a newer release wrote the document")

// SetUnlessNewer creates or replaces a document, unless the stored one has a
// format version above version. A new document costs one write.
func SetUnlessNewer(ctx context.Context, client *firestore.Client, ref *firestore.DocumentRef, version int64, data any) error {
	if _, err := ref.Create(ctx, data); status.Code(err) != codes.AlreadyExists {
		return err
	}
	return client.RunTransaction(ctx, func(_ context.Context, tx *firestore.Transaction) error {
		snapshot, err := tx.Get(ref)
		if err != nil && status.Code(err) != codes.NotFound {
			return err
		}
		if storedVersion, _ := snapshot.Data()[versionField].(int64); storedVersion > version {
			return fmt.Errorf("%w: format version of %q is %d; expected at most %d", ErrNewerVersion, ref.ID, storedVersion, version)
		}
		return tx.Set(ref, data)
	})
}
