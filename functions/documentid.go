package functions

import "strings"

// isDocumentID reports whether id is a valid document id. One with a slash would
// refer to a document in another collection.
func isDocumentID(id string) bool {
	reserved := len(id) >= 4 && strings.HasPrefix(id, "__") && strings.HasSuffix(id, "__")
	return id != "" && id != "." && id != ".." && len(id) <= 1500 && !reserved && !strings.Contains(id, "/")
}
