package console

import (
	"net/http"
	"slices"

	"github.com/waybill-gateway/waybill/controlplane/console/form"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/apiclient"
)

func (v *visit) revocations() error {
	listed, err := v.api.resources.ListResources(v.ctx, &waybillv1.ListResourcesRequest{Kind: "Revocation", PageToken: v.r.Form.Get("page")})
	if err != nil {
		return err
	}
	return v.show("revocations", "Revocations", listed)
}

// A revocable is one of the things that can be revoked, and the fields that name it.
type revocable struct {
	name, title string
	fields      []string
}

var revocables = []revocable{
	{"principal", "A person or an agent", []string{"provider", "subjects", "reason"}},
	{"client", "A client", []string{"client", "reason"}},
	{"chain", "One chain", []string{"chain", "reason"}},
	{"agent", "An agent behind a bridge", []string{"bridge", "agent", "reason"}},
}

type revokeView struct {
	Tabs   []tab
	Fields []*form.Field
	Errors []string
}

func (v *visit) revoke() error {
	choices, err := v.choices()
	if err != nil {
		return err
	}
	chosen := revocables[max(0, slices.IndexFunc(revocables, func(r revocable) bool { return r.name == v.r.Form.Get("what") }))]
	values, request, status := v.r.Form, new(waybillv1.RevokeRequest), http.StatusOK
	if v.posted() {
		values = v.r.PostForm
	}
	fields := form.Read(request, values, form.Options{Choices: choices})
	if v.posted() && !fields.Invalid() {
		revoked, err := v.api.revocations.Revoke(v.ctx, request)
		if err == nil {
			return v.show("revoked", "Revoked", revoked)
		}
		for _, problem := range apiclient.Problems(err) {
			fields.Blame(problem.GetField(), problem.GetMessage())
		}
		if status = failureOf(err).status; !fields.Invalid() {
			return err
		}
	}
	view := revokeView{Errors: fields.Errors, Fields: fields.Pick(chosen.fields...)}
	for _, r := range revocables {
		view.Tabs = append(view.Tabs, tab{r.title, link("revocations/_add", "what", r.name), r.name == chosen.name})
	}
	return v.render(status, "revoke", "Revoke", view)
}

func (v *visit) lift() error {
	version, err := v.postedVersion()
	if err != nil {
		return err
	}
	request := &waybillv1.LiftRevocationsRequest{Names: []string{v.r.PathValue("name")}, Reason: v.r.PostForm.Get("reason"), Version: version}
	if _, err := v.api.revocations.LiftRevocations(v.ctx, request); err != nil {
		return err
	}
	return v.done("revocations", "lifted")
}
