package functions

import (
	"encoding/json"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/fnguard/fnguard/internal/authapi"
	"github.com/fnguard/fnguard/internal/firestoredb"
	"github.com/fnguard/fnguard/internal/testenv"
)

func TestRulesDenyClientAccess(t *testing.T) {
	t.Parallel()
	emulator, project := "http://"+testenv.FirestoreHost(t), testenv.Project(t)
	send := func(token, method, path, body string) int {
		t.Helper()
		r, _ := http.NewRequestWithContext(t.Context(), method, emulator+path, strings.NewReader(body))
		r.Header.Set("Content-Type", "application/json")
		if token != "" {
			r.Header.Set("Authorization", "Bearer "+token)
		}
		response, err := http.DefaultClient.Do(r)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		return response.StatusCode
	}
	issueToken := func(uid string) string {
		claims := map[string]any{"user_id": uid, "admin": true}
		token, _ := authapi.UnsignedToken{Project: project, UID: uid, IssuedAt: time.Now(), Lifetime: time.Hour, Claims: claims}.Encode()
		return token
	}

	rules, err := os.ReadFile("../firestore.rules")
	if err != nil {
		t.Fatal(err)
	}
	quoted, _ := json.Marshal(string(rules))
	if got := send("owner", "PUT", "/emulator/v1/projects/"+project+":securityRules", `{"rules":{"files":[{"content":`+string(quoted)+`}]}}`); got != 200 {
		t.Fatalf("loading the rules: %d", got)
	}

	const aliceDocument = `{"fields":{"uid":{"stringValue":"alice"}}}`
	root := "/v1/projects/" + project + "/databases/(default)/documents/"
	denied := []string{"users", "customerUsers", "customers", "customerFeeds", "licences", "_future", "customers/a/inbox", "licences/a/shards", "_leases/a/orders"}
	for _, c := range firestoredb.Collections {
		denied = append(denied, c.Name)
	}
	for _, collection := range append(denied, "orders") {
		doc := root + collection + "/alice"
		if got := send("owner", "PATCH", doc, aliceDocument); got != 200 {
			t.Fatalf("a server's write to %s: %d", collection, got)
		}
		for user, token := range map[string]string{"anonymous": "", "alice": issueToken("alice"), "bob": issueToken("bob")} {
			read := http.StatusForbidden
			if collection == "orders" && user == "alice" {
				read = http.StatusOK
			}
			got := [...]int{
				send(token, "GET", doc, ""), send(token, "GET", root+collection, ""),
				send(token, "POST", root+collection, aliceDocument), send(token, "PATCH", doc, aliceDocument), send(token, "DELETE", doc, ""),
			}
			if expected := [...]int{read, 403, 403, 403, 403}; got != expected {
				t.Errorf("%s gets, lists, creates, updates and deletes in %s: %v, expected %v", user, collection, got, expected)
			}
		}
	}
}
