package emulator_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"strings"

	"github.com/fnguard/fnguard/emulator"
)

// An end-to-end test starts its own emulator, here without Google's emulators.
func Example() {
	off := emulator.Service{Off: true}
	emu, err := emulator.Start(context.Background(), emulator.Config{Dir: "../functions", Firestore: off, Auth: off})
	if err != nil {
		log.Fatal(err)
	}
	defer emu.Close()

	resp, err := http.Post(emu.URL("ping"), "application/json", strings.NewReader(`{"data": null}`))
	if err != nil {
		fmt.Println(err)
		return
	}
	defer resp.Body.Close()
	fmt.Println(resp.Status, "after", emu.FunctionStatus("ping").ColdStarts, "cold start")
	// Output: 200 OK after 1 cold start
}
