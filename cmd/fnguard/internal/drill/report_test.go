package drill

import "fmt"

func ExampleReport() {
	report := Report{Title: "One run"}
	report.expectEqual("admitted", 31, 30)
	report.expectAtMost("RPCs", 40, 99)
	report.addMeasurement("time", "%d s", 2)
	fmt.Println(report)
	fmt.Println(report.Err())
	// Output:
	// One run
	//
	//              actual   expected
	//   admitted   31       30         FAILED
	//   RPCs       40       ≤ 99       ok
	//   time       2 s
	//
	// expectation failed: admitted: 31, expected 30
}

func ExampleReport_cases() {
	report := Report{Title: "Two runs"}
	for i, name := range []string{"crash", "hang"} {
		var run Report
		run.expectAtMost("extra", 8+i, 8)
		report.addCase(name, run)
	}
	fmt.Println(report)
	fmt.Println(report.Err())
	// Output:
	// Two runs
	//
	//   actual (expected)   extra
	//   crash               8 (≤ 8)   ok
	//   hang                9 (≤ 8)   FAILED
	//
	// expectation failed: hang, extra: 9, expected ≤ 8
}
