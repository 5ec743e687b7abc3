package console

import waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"

func (v *visit) replicas() error {
	roster, err := v.api.roster.ListReplicas(v.ctx, new(waybillv1.ListReplicasRequest))
	if err != nil {
		return err
	}
	return v.show("replicas", "Replicas", roster)
}
