package controlplane

import (
	"context"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/resource"
)

type resourceService struct{ *Controller }

func checkKind(kind string) error {
	if _, err := resource.New(kind); err != nil {
		return invalidArgument("%v", err)
	}
	return nil
}

func (s resourceService) GetResource(ctx context.Context, request *waybillv1.GetResourceRequest) (*waybillv1.GetResourceResponse, error) {
	if err := checkKind(request.GetKind()); err != nil {
		return nil, err
	}
	version, err := s.catalog.Resolve(ctx, request.GetVersion())
	if err != nil {
		return nil, err
	}
	found, err := s.catalog.Get(ctx, resource.Key{Kind: request.GetKind(), Name: request.GetName()}, version)
	return &waybillv1.GetResourceResponse{Resource: found}, err
}

func (s resourceService) ListResources(ctx context.Context, request *waybillv1.ListResourcesRequest) (*waybillv1.ListResourcesResponse, error) {
	if kind := request.GetKind(); kind != "" {
		if err := checkKind(kind); err != nil {
			return nil, err
		}
	}
	place := struct {
		Version int64
		After   resource.Key
	}{Version: request.GetVersion()}
	err := readPageToken(request.GetPageToken(), &place)
	if err != nil {
		return nil, err
	}
	if place.Version, err = s.catalog.Resolve(ctx, place.Version); err != nil {
		return nil, err
	}
	size := pageSize(request.GetPageSize())
	resources, err := s.catalog.List(ctx, request.GetKind(), place.After, place.Version, size+1)
	response := &waybillv1.ListResourcesResponse{Resources: resources, Version: place.Version}
	if len(resources) > size {
		place.After = resource.Ref(resources[size-1])
		response.Resources, response.NextPageToken = resources[:size], pageToken(place)
	}
	return response, err
}

func (s resourceService) ApplyResources(ctx context.Context, request *waybillv1.ApplyResourcesRequest) (*waybillv1.ApplyResourcesResponse, error) {
	return s.catalog.Apply(ctx, author(ctx), request)
}

func (s resourceService) DeleteResource(ctx context.Context, request *waybillv1.DeleteResourceRequest) (*waybillv1.DeleteResourceResponse, error) {
	if err := checkKind(request.GetKind()); err != nil {
		return nil, err
	}
	version, err := s.catalog.Delete(ctx, author(ctx), resource.Key{Kind: request.GetKind(), Name: request.GetName()}, request.GetVersion())
	return &waybillv1.DeleteResourceResponse{Version: version}, err
}
