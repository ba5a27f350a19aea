package drill

import (
	"testing"

	"github.com/fnguard/fnguard/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// newTestSetup makes scenarios share one build and one pair of emulators.
func newTestSetup(t *testing.T) Setup {
	t.Helper()
	return Setup{Executable: testenv.Functions(t), Firestore: testenv.FirestoreHost(t), Auth: testenv.AuthHost(t)}
}

// assertPassed fails the test unless the scenario ran and met every expectation.
func assertPassed(t *testing.T, report Report, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	t.Logf("\n%s", report)
	if err := report.Err(); err != nil {
		t.Error(err)
	}
}
