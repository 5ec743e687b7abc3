package ruling

import (
	"cmp"

	"github.com/waybill-gateway/waybill/internal/pattern"
	"github.com/waybill-gateway/waybill/internal/policy"
)

// plainReading returns the call as an upstream that normalizes its resource would
// read it, or nil if that is the same call.
func plainReading(call *policy.Call) (*policy.Call, error) {
	resource, resourceErr := pattern.Normalize(call.Facts.Resource)
	name, nameErr := call.Target.Name, error(nil)
	if call.Target.AccessType == policy.AccessResource {
		name, nameErr = pattern.Normalize(name)
	}
	if err := cmp.Or(resourceErr, nameErr); err != nil || resource == call.Facts.Resource && name == call.Target.Name {
		return nil, err
	}
	plain := &policy.Call{
		Subject: call.Subject, Actor: call.Actor, Target: call.Target, Operation: call.Operation,
		Facts: call.Facts, Input: call.Input, Time: call.Time, Partial: call.Partial, Granted: call.Granted, Settled: call.Settled,
	}
	plain.Facts.Resource, plain.Target.Name = resource, name
	return plain, nil
}
