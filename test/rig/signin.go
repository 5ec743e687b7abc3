package rig

import (
	"context"
	"net/http"
	"os"
	"path/filepath"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/apiclient"
	"github.com/waybill-gateway/waybill/internal/identity"
)

// AdminJWT returns the JWT with which a person from "corp" signs in to the admin API.
func (r *Rig) AdminJWT(name string, groups ...string) string {
	return r.Sign(r.People, map[string]any{"sub": name, "aud": identity.AdminAudience, "groups": append([]string{}, groups...)})
}

// SignedIn returns an HTTP client for the controller that holds a credential.
func (r *Rig) SignedIn(credential string) *http.Client {
	r.t.Helper()
	file := filepath.Join(r.t.TempDir(), "token")
	r.must(os.WriteFile(file, []byte(credential), 0o600))
	client, err := apiclient.New(file, "")
	r.must(err)
	r.t.Cleanup(client.CloseIdleConnections)
	return client
}

// Changes returns the last thousand of the admins' entries, newest first.
func (r *Rig) Changes() []*waybillv1.Entry {
	r.t.Helper()
	page, err := waybillv1connect.NewLogServiceClient(apiclient.At(r.Admin, r.ControllerURL)).ListChanges(context.Background(), &waybillv1.ListChangesRequest{PageSize: 1000})
	r.must(err)
	return page.GetEntries()
}

// RefusedCalls returns those among Changes.
func (r *Rig) RefusedCalls() (calls []*waybillv1.RefusedCall) {
	r.t.Helper()
	for _, entry := range r.Changes() {
		if call := entry.GetRefusedCall(); call != nil {
			calls = append(calls, call)
		}
	}
	return calls
}
