package console

import (
	"cmp"
	"net/http"
	"strconv"

	"connectrpc.com/connect/v2"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/apiclient"
	"github.com/waybill-gateway/waybill/internal/resource"
)

type listView struct {
	Kind *kind
	Rows []row
	Next string
}

type row struct {
	Name  string
	Cells []pair
}

func (k *kind) list(v *visit) error {
	listed, err := v.api.resources.ListResources(v.ctx, &waybillv1.ListResourcesRequest{Kind: k.Kind, PageToken: v.r.Form.Get("page")})
	if err != nil {
		return err
	}
	view := listView{Kind: k, Next: listed.GetNextPageToken()}
	for _, r := range listed.GetResources() {
		view.Rows = append(view.Rows, k.row(r))
	}
	return v.show("resources", k.Title, view)
}

func (k *kind) row(r *waybillv1.Resource) row {
	made := row{Name: resource.Ref(r).Name}
	for i, cell := range k.cells(r) {
		made.Cells = append(made.Cells, pair{k.Columns[i], cell})
	}
	return made
}

func (v *visit) resource(kind, name string) (*waybillv1.Resource, error) {
	found, err := v.api.resources.GetResource(v.ctx, &waybillv1.GetResourceRequest{Kind: kind, Name: name})
	return found.GetResource(), err
}

type resourceView struct {
	row
	Kind           *kind
	Version        int64
	YAML, Receipts string
	Setup          *setup
}

func (k *kind) show(v *visit) error {
	r, err := v.resource(k.Kind, v.r.PathValue("name"))
	if err != nil {
		return err
	}
	view := resourceView{row: k.row(r), Kind: k, Version: resource.Version(r)}
	if view.YAML, err = yamlText(r); err != nil {
		return err
	}
	if k.filter != "" {
		view.Receipts = link("receipts", k.filter, view.Name)
	} else if r.GetPolicy().GetMode() == "observe" {
		view.Receipts = link("receipts", "observed", view.Name)
	}
	if name := cmp.Or(r.GetBridge().GetGateway(), r.GetMcpServer().GetGateway()); name != "" {
		gateway, err := v.resource("Gateway", name)
		if err != nil {
			return err
		}
		view.Setup = setupOf(r, gateway.GetGateway().GetUrl())
	}
	return v.show("resource", view.Name, view)
}

type deleteView struct {
	Kind     *kind
	Name     string
	Version  int64
	YAML     string
	Problems []string
	Preview  *preview
}

// delete asks first, and then deletes the version that was shown.
func (k *kind) delete(v *visit) error {
	view, status := deleteView{Kind: k, Name: v.r.PathValue("name")}, http.StatusOK
	if v.posted() {
		version, err := v.postedVersion()
		if err == nil {
			_, err = v.api.resources.DeleteResource(v.ctx, &waybillv1.DeleteResourceRequest{Kind: k.Kind, Name: view.Name, Version: version})
		}
		if err == nil {
			return v.done(k.Path, "deleted")
		}
		for _, problem := range apiclient.Problems(err) {
			view.Problems = append(view.Problems, problemText(problem))
		}
		if status = failureOf(err).status; view.Problems == nil {
			return err
		}
	}
	r, err := v.resource(k.Kind, view.Name)
	if err != nil {
		return err
	}
	view.Version = resource.Version(r)
	if r.GetPolicy() != nil {
		view.Preview, err = v.preview(&waybillv1.Difference{Before: r})
	} else {
		view.YAML, err = yamlText(r)
	}
	if err != nil {
		return err
	}
	return v.render(status, "delete", "Delete "+view.Name+"?", view)
}

// postedVersion returns the version that a form was made from. Without one, the API would take any.
func (v *visit) postedVersion() (int64, error) {
	version, err := strconv.ParseInt(v.r.PostForm.Get("version"), 10, 64)
	if err != nil || version <= 0 {
		return 0, refuse(connect.CodeInvalidArgument, "the form does not say which version it was made from")
	}
	return version, nil
}

func problemText(p *waybillv1.Problem) string {
	if p.GetRef().GetKind() == "" {
		return joined(": ", p.GetField(), p.GetMessage())
	}
	return joined(": ", resource.KeyOf(p.GetRef()).String(), p.GetField(), p.GetMessage())
}
