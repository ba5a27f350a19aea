package firestoredb

import (
	"context"

	"cloud.google.com/go/firestore"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
)

// OwnerToken is the bearer token that the emulators accept as admin credentials.
const OwnerToken = "owner"

// ConnectEmulator connects to the emulator at addr as its owner, which bypasses security rules.
func ConnectEmulator(ctx context.Context, addr, project string, opts ...grpc.DialOption) (*firestore.Client, error) {
	conn, err := grpc.NewClient("passthrough:///"+addr, append([]grpc.DialOption{
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithPerRPCCredentials(ownerCredentials{}),
	}, opts...)...)
	if err != nil {
		return nil, err
	}
	return firestore.NewClient(ctx, project, option.WithGRPCConn(conn), option.WithoutAuthentication())
}

type ownerCredentials struct{}

func (ownerCredentials) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{"authorization": "Bearer " + OwnerToken}, nil
}

func (ownerCredentials) RequireTransportSecurity() bool { return false }
