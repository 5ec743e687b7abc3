package console

import (
	"maps"
	"net/http"
	"net/url"

	"github.com/waybill-gateway/waybill/controlplane/console/form"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/apiclient"
	"github.com/waybill-gateway/waybill/internal/resource"
)

// An editor is the form for one resource, and the resource that it spells.
type editor struct {
	Kind *kind
	// Name is empty for a new one.
	Name    string
	Version int64
	// Rest has all the fields, until show picks First from it.
	First []*form.Field
	Rest  *form.Field
	// Stale is set if the resource has changed since the form was opened.
	Invalid, Stale bool
	Preview        *preview

	resource *waybillv1.Resource
}

func (k *kind) newEditor(v *visit, values url.Values) (*editor, error) {
	choices, err := v.choices()
	if err != nil {
		return nil, err
	}
	e := &editor{Kind: k, Name: v.r.PathValue("name")}
	if e.resource, err = resource.New(k.Kind); err != nil {
		return nil, err
	}
	if e.Name != "" {
		values.Set("name", e.Name)
	}
	e.Rest = form.Read(resource.Spec(e.resource), values, form.Options{Choices: choices})
	e.Version = resource.Version(e.resource)
	return e, nil
}

// choices returns the names that forms offer for fields that refer to something.
func (v *visit) choices() (map[string][]string, error) {
	choices := map[string][]string{}
	for field, kind := range referrers {
		choices[field] = nil
		for request := (&waybillv1.ListResourcesRequest{Kind: kind, PageSize: 1000}); ; {
			listed, err := v.api.resources.ListResources(v.ctx, request)
			if err != nil {
				return nil, err
			}
			for _, r := range listed.GetResources() {
				choices[field] = append(choices[field], resource.Ref(r).Name)
			}
			if request.PageToken = listed.GetNextPageToken(); request.GetPageToken() == "" {
				break
			}
		}
	}
	listed, err := v.api.secrets.ListSecrets(v.ctx, new(waybillv1.ListSecretsRequest))
	var secrets []string
	for _, secret := range listed.GetSecrets() {
		secrets = append(secrets, secret.GetName())
	}
	// A list, and not a box into which someone could paste the secret itself.
	choices["secret"], choices["clientSecret"] = secrets, secrets
	return choices, err
}

func (e *editor) show(v *visit, status int) error {
	e.Invalid, e.Rest.Filled = e.Rest.Invalid(), false
	e.Rest.Pick("version")
	title, name := "Edit "+e.Name, e.Rest.Pick("name")
	if e.Name == "" {
		title, e.First = "Add "+e.Kind.Noun, name
		name[0].Label, name[0].Help, name[0].Required = "Identifier", "Letters, digits and hyphens. It cannot be changed later.", true
	}
	e.First = append(e.First, e.Rest.Pick(e.Kind.first...)...)
	return v.render(status, "edit", title, e)
}

// add shows the form for a new resource. A link may fill some of it in.
func (k *kind) add(v *visit) error {
	values := url.Values{}
	maps.Copy(values, k.preset)
	maps.Copy(values, v.r.Form)
	e, err := k.newEditor(v, values)
	if err != nil {
		return err
	}
	return e.show(v, http.StatusOK)
}

func (k *kind) edit(v *visit) error {
	r, err := v.resource(k.Kind, v.r.PathValue("name"))
	if err != nil {
		return err
	}
	e, err := k.newEditor(v, form.Values(resource.Spec(r)))
	if err != nil {
		return err
	}
	return e.show(v, http.StatusOK)
}

func (k *kind) save(v *visit) error {
	e, err := k.newEditor(v, v.r.PostForm)
	if err != nil {
		return err
	}
	if _, err := v.postedVersion(); err != nil && e.Name != "" {
		return err
	}
	if form.Reshapes(v.r.PostForm) && v.isAdmin() {
		return e.show(v, http.StatusOK)
	}
	// A form that cannot be read is still tried, so that all its errors show at once.
	request := &waybillv1.ApplyResourcesRequest{Resources: []*waybillv1.Resource{e.resource}, CreateOnly: e.Name == ""}
	unreadable := e.Rest.Invalid()
	request.DryRun = unreadable || e.resource.GetPolicy() != nil && v.r.PostForm.Get("reviewed") != e.Fingerprint()
	applied, err := v.api.resources.ApplyResources(v.ctx, request)
	switch {
	case apiclient.Problems(err) != nil:
		e.blame(err)
		return e.show(v, failureOf(err).status)
	case err != nil:
		return err
	case unreadable:
		return e.show(v, http.StatusBadRequest)
	case request.GetDryRun():
		change := applied.GetDifferences()[0]
		if change.GetAfter() == nil { // Nothing would change.
			change.Before, change.After = e.resource, e.resource
		}
		if e.Preview, err = v.preview(change); err != nil {
			return err
		}
		return e.show(v, http.StatusOK)
	}
	return v.done(k.Path+"/"+resource.Ref(e.resource).Name, "saved")
}

// blame puts each of a refusal's problems beside its field.
func (e *editor) blame(refusal error) {
	for _, problem := range apiclient.Problems(refusal) {
		switch {
		case resource.KeyOf(problem.GetRef()) != resource.Ref(e.resource):
			e.Rest.Errors = append(e.Rest.Errors, problemText(problem))
		case problem.GetField() == "version":
			e.Stale = true
		default:
			e.Rest.Blame(problem.GetField(), problem.GetMessage())
		}
	}
}
