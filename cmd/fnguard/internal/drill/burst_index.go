package drill

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"

	pb "cloud.google.com/go/firestore/apiv1/firestorepb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
)

// uidIndex emulates Firestore's index on customerUsers.uid. The emulator has none and
// scans the collection for each query, which would limit throughput more than the quota
// does. The index holds only paths; the documents are read from the emulator.
type uidIndex struct {
	pb.UnimplementedFirestoreServer
	firestoreProxy

	emulator *grpc.ClientConn
	// paths lists, by uid, every document that references the user at any time.
	paths map[string][]string
}

func startUIDIndex(firestoreAddr string, users burstUsers) (*uidIndex, error) {
	conn, err := grpc.NewClient("passthrough:///"+firestoreAddr, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return nil, err
	}
	index := &uidIndex{emulator: conn, paths: map[string][]string{}}
	for _, user := range users {
		for _, w := range slices.Concat(user.existing, user.changes, user.laterChanges) {
			if uid, hasUID := w.data["uid"].(string); hasUID && !slices.Contains(index.paths[uid], w.path) {
				index.paths[uid] = append(index.paths[uid], w.path)
			}
		}
	}

	queries := grpc.NewServer()
	pb.RegisterFirestoreServer(queries, index)
	index.firestoreProxy = startFirestoreProxy(firestoreAddr, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/RunQuery") {
			message, _ := io.ReadAll(r.Body) // A truncated message is rejected.
			r.Body = io.NopCloser(bytes.NewReader(message))
			if bytes.Contains(message, []byte("customerUsers")) {
				next = queries
			}
		}
		next.ServeHTTP(w, r)
	})
	return index, nil
}

// RunQuery serves the claim triggers' one query, for the documents with a given uid.
func (index *uidIndex) RunQuery(query *pb.RunQueryRequest, results pb.Firestore_RunQueryServer) error {
	filter := query.GetStructuredQuery().GetWhere().GetFieldFilter()
	if filter.GetField().GetFieldPath() != "uid" || filter.GetOp() != pb.StructuredQuery_FieldFilter_EQUAL {
		return errors.New("uidIndex supports only the query uid == value")
	}
	uid := filter.GetValue().GetStringValue()
	request := &pb.BatchGetDocumentsRequest{Database: strings.TrimSuffix(query.GetParent(), "/documents")}
	for _, path := range index.paths[uid] {
		request.Documents = append(request.Documents, query.GetParent()+"/"+path)
	}
	if len(request.GetDocuments()) == 0 {
		return nil
	}
	ctx := metadata.AppendToOutgoingContext(results.Context(), "authorization", "Bearer owner")
	docs, err := pb.NewFirestoreClient(index.emulator).BatchGetDocuments(ctx, request)
	for err == nil {
		var doc *pb.BatchGetDocumentsResponse
		if doc, err = docs.Recv(); doc.GetFound().GetFields()["uid"].GetStringValue() == uid {
			err = results.Send(&pb.RunQueryResponse{Document: doc.GetFound(), ReadTime: doc.GetReadTime()})
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func (index *uidIndex) close() {
	index.firestoreProxy.close()
	_ = index.emulator.Close()
}
