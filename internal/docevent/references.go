package docevent

import (
	"reflect"
	"slices"

	"cloud.google.com/go/firestore"
	pb "cloud.google.com/go/firestore/apiv1/firestorepb"
)

func containsReference(fields map[string]*pb.Value) bool {
	for _, value := range fields {
		if isOrContainsReference(value) {
			return true
		}
	}
	return false
}

func isOrContainsReference(v *pb.Value) bool {
	return v.GetReferenceValue() != "" ||
		containsReference(v.GetMapValue().GetFields()) ||
		slices.ContainsFunc(v.GetArrayValue().GetValues(), isOrContainsReference)
}

// bindReferences moves the references in a freshly decoded value from the
// offline client to db, so that a handler can follow them.
func bindReferences(v reflect.Value, db *firestore.Client) {
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		if v.IsNil() {
			return
		}
		if ref, ok := reflect.TypeAssert[*firestore.DocumentRef](v); !ok {
			bindReferences(v.Elem(), db)
		} else if bound := db.DocFromFullPath(ref.Path); bound != nil {
			*ref = *bound
		}
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() || field.Anonymous && value.Kind() == reflect.Struct {
				bindReferences(value, db)
			}
		}
	case reflect.Slice, reflect.Array:
		for i := range v.Len() {
			bindReferences(v.Index(i), db)
		}
	case reflect.Map:
		for _, value := range v.Seq2() {
			bindReferences(value, db)
		}
	}
}
