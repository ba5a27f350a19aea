package docevent

import (
	"regexp"
	"slices"
	"strings"

	pb "cloud.google.com/go/firestore/apiv1/firestorepb"
	"google.golang.org/protobuf/proto"
)

// A field path joins names with dots, and quotes with backticks any name that is not an identifier.
var (
	plainName     = regexp.MustCompile(`^[A-Za-z_][A-Za-z_0-9]*$`)
	pathSegment   = regexp.MustCompile("`((?:[^`\\\\]|\\\\.)*)`|([^.]+)")
	nameEscaper   = strings.NewReplacer(`\`, `\\`, "`", "\\`")
	nameUnescaper = strings.NewReplacer(`\\`, `\`, "\\`", "`")
)

// NewChange describes the change from before to after, either of which may be nil.
// The mask of an update that changed nothing is empty.
func NewChange(before, after *pb.Document) Change {
	change := Change{Before: before, After: after}
	if before != nil && after != nil {
		paths := listChangedPaths("", before.GetFields(), after.GetFields())
		slices.Sort(paths)
		change.Mask = &pb.DocumentMask{FieldPaths: paths}
	}
	return change
}

func listChangedPaths(prefix string, before, after map[string]*pb.Value) (paths []string) {
	for name, old := range before {
		switch current := after[name]; {
		case old.GetMapValue() != nil && current.GetMapValue() != nil:
			paths = append(paths, listChangedPaths(prefix+quoteName(name)+".", old.GetMapValue().GetFields(), current.GetMapValue().GetFields())...)
		case !proto.Equal(old, current):
			paths = append(paths, prefix+quoteName(name))
		}
	}
	for name := range after {
		if before[name] == nil {
			paths = append(paths, prefix+quoteName(name))
		}
	}
	return paths
}

func quoteName(name string) string {
	if plainName.MatchString(name) {
		return name
	}
	return "`" + nameEscaper.Replace(name) + "`"
}

// setField stores value at path, creating the intermediate maps.
func setField(fields map[string]*pb.Value, path string, value *pb.Value) {
	segment := pathSegment.FindStringSubmatch(path)
	name := nameUnescaper.Replace(segment[1]) + segment[2]
	rest, nested := strings.CutPrefix(path[len(segment[0]):], ".")
	if !nested {
		fields[name] = value
		return
	}
	if fields[name].GetMapValue().GetFields() == nil {
		fields[name] = &pb.Value{ValueType: &pb.Value_MapValue{MapValue: &pb.MapValue{Fields: map[string]*pb.Value{}}}}
	}
	setField(fields[name].GetMapValue().GetFields(), rest, value)
}
