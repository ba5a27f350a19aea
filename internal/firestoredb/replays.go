package firestoredb

// ReplayRequests is the path of the collection in which a new document makes a
// trigger replay the dead letter with the same id. Besides its own
// events, every trigger is subscribed to creations there.
func ReplayRequests(function string) string {
	return DeadLetters + "/" + function + "/_replays"
}
