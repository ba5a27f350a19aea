package drill

import (
	"strings"
	"testing"
)

func TestLogin(t *testing.T) {
	report, err := RunLogin(t.Context(), newTestSetup(t), LoginOptions{Instances: 4, Store: Redis})
	assertPassed(t, report, err)
	if !strings.Contains(report.Title, "over 4 instances") {
		t.Errorf("not every instance responded: %s", report.Title)
	}
}
