package controlplane

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
)

// Replicas serve this one themselves.
const decisionService = "DecisionService"

func TestEveryProcedureIsInTheTableAndNeedsItsToken(t *testing.T) {
	dir := t.TempDir()
	c, err := Open(t.Context(), Config{DataDir: dir, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	// A GET with no message gets past the token, but never as far as a handler.
	status := func(procedure, tokenFile string) int {
		request, response := httptest.NewRequest(http.MethodGet, procedure, nil), httptest.NewRecorder()
		if token, _ := os.ReadFile(filepath.Join(dir, tokenFile)); tokenFile != "" {
			request.Header.Set("Authorization", "Bearer "+strings.TrimSpace(string(token)))
		}
		request.ProtoMajor = 2
		c.ServeHTTP(response, request)
		return response.Code
	}

	declared := 0
	protoregistry.GlobalFiles.RangeFilesByPackage("waybill.v1", func(file protoreflect.FileDescriptor) bool {
		for i := range file.Services().Len() {
			service := file.Services().Get(i)
			for j := 0; j < service.Methods().Len() && service.Name() != decisionService && service.Name() != "GrantService"; j++ {
				declared++
				procedure, rightToken, wrongToken := fmt.Sprintf("/%s/%s", service.FullName(), service.Methods().Get(j).Name()), AdminTokenFile, ReplicaTokenFile
				if service.Name() == "ReplicaService" {
					rightToken, wrongToken = wrongToken, rightToken
				}
				if right := status(procedure, rightToken); right != http.StatusMethodNotAllowed && right != http.StatusUnsupportedMediaType {
					t.Errorf("%s is not served to %s: %d", procedure, rightToken, right)
				}
				if wrong := status(procedure, wrongToken); wrong != http.StatusForbidden {
					t.Errorf("%s answers %s with %d", procedure, wrongToken, wrong)
				}
			}
		}
		return true
	})
	for procedure := range access {
		if strings.HasPrefix(procedure, "/waybill.") {
			declared--
		}
		if none, unknown := status(procedure, ""), status(procedure, KeyFile); none != http.StatusUnauthorized || unknown != none {
			t.Errorf("%s answers no token with %d, and an unknown one with %d", procedure, none, unknown)
		}
	}
	if declared != 0 {
		t.Errorf("the API and the table differ by %d procedures", declared)
	}
}
