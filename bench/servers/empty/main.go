// Empty is the baseline for a callable: a handler that writes a constant response, on
// bare net/http or, as every deployed function is, under the Functions Framework.
package main

import (
	"io"
	"log"
	"net/http"
	"os"

	"github.com/GoogleCloudPlatform/functions-framework-go/funcframework"
	"github.com/GoogleCloudPlatform/functions-framework-go/functions"
)

func writePong(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	_, _ = io.WriteString(w, `{"result":{"pong":true}}`)
}

func main() {
	port := os.Getenv("PORT")
	if os.Getenv("FUNCTION_TARGET") == "framework" {
		functions.HTTP("framework", writePong)
		log.Fatal(funcframework.StartHostPort("127.0.0.1", port))
	}
	log.Fatal(http.ListenAndServe("127.0.0.1:"+port, http.HandlerFunc(writePong)))
}
