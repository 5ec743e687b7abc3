package catalog

import (
	"errors"
	"fmt"
	"strings"

	"buf.build/go/protovalidate"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/clients"
	"github.com/waybill-gateway/waybill/internal/identity"
	"github.com/waybill-gateway/waybill/internal/policy"
	"github.com/waybill-gateway/waybill/internal/resource"
	"github.com/waybill-gateway/waybill/internal/trust"
)

// A reporter notes a problem with one field of the resource being checked.
type reporter func(field, message string)

// maxResourceBytes keeps a page of resources, and a snapshot of them, within reason.
const maxResourceBytes = 1 << 20

// checkAlone reports what is wrong with a resource, whatever else exists.
func checkAlone(r *waybillv1.Resource, report reporter) {
	if size := proto.Size(r); size > maxResourceBytes {
		report("", fmt.Sprintf("is %d bytes, and the limit is %d", size, maxResourceBytes))
		return
	}
	if !CheckRules(resource.Spec(r), report) {
		return
	}
	switch kind := r.GetKind().(type) {
	case *waybillv1.Resource_Gateway:
		if hook := kind.Gateway.GetRequestWebhook(); hook != nil {
			checkCA("requestWebhook.ca", hook.GetCa(), report)
			checkPrivate("requestWebhook.url", hook.GetUrl(), "requestWebhook", hook.GetBehindTls(), report)
		}
	case *waybillv1.Resource_IdentityProvider:
		if field, err := identity.CheckKeys(kind.IdentityProvider); err != nil {
			report(field, err.Error())
		}
	case *waybillv1.Resource_Client:
		if field, err := clients.Check(kind.Client); err != nil {
			report(field, err.Error())
		}
	case *waybillv1.Resource_Revocation:
		report("", onlyByRevoking)
	case *waybillv1.Resource_Bridge:
		checkCA("upstream.ca", kind.Bridge.GetUpstream().GetCa(), report)
		for i, agent := range kind.Bridge.GetAgents() {
			at, facts := fmt.Sprintf("agents[%d].", i), agent.GetFacts()
			checkCA(at+"upstream.ca", agent.GetUpstream().GetCa(), report)
			checkFacts(at+"facts.", policy.AccessAgent, facts.GetSkill(), facts.GetAction(), facts.GetResource(), report)
		}
	case *waybillv1.Resource_McpServer:
		checkCA("upstream.ca", kind.McpServer.GetUpstream().GetCa(), report)
		if credential := kind.McpServer.GetCredential(); credential != nil {
			checkPrivate("url", kind.McpServer.GetUrl(), "credential", credential.GetBehindTls(), report)
			checkEndpoints(credential, report)
		}
		for i, facts := range kind.McpServer.GetFacts() {
			checkFacts(fmt.Sprintf("facts[%d].", i), policy.AccessTool, "", facts.GetAction(), facts.GetResource(), report)
		}
	case *waybillv1.Resource_Policy:
		_, err := policy.Compile(kind.Policy)
		if fault, ok := errors.AsType[*policy.ShowError](err); ok {
			report(fmt.Sprintf("review.show[%d]", fault.Index), fault.Err.Error())
		} else if err != nil {
			report("when", err.Error())
		}
	}
}

func checkCA(field, ca string, report reporter) {
	if err := trust.CheckCA(ca); err != nil {
		report(field, err.Error())
	}
}

// checkPrivate holds a URL that is sent secrets to TLS, unless owner says that a mesh provides it.
func checkPrivate(field, location, owner string, behindTLS bool, report reporter) {
	if !behindTLS && !trust.IsPrivate(location) {
		report(field, "must be https or a loopback address; or set "+owner+".behindTls if a mesh encrypts the connection")
	}
}

// checkEndpoints holds whatever issues a credential to TLS, as RFC 6749 section 3 does.
func checkEndpoints(credential *waybillv1.Credential, report reporter) {
	for _, endpoint := range [][2]string{
		{"personal.authorizationUrl", credential.GetPersonal().GetAuthorizationUrl()},
		{"personal.tokenUrl", credential.GetPersonal().GetTokenUrl()},
		{"oauth.tokenUrl", credential.GetOauth().GetTokenUrl()},
		{"aws.stsUrl", credential.GetAws().GetStsUrl()},
		{"gcp.stsUrl", credential.GetGcp().GetStsUrl()},
		{"gcp.iamUrl", credential.GetGcp().GetIamUrl()},
	} {
		if field, location := endpoint[0], endpoint[1]; location != "" && !trust.IsPrivate(location) {
			report("credential."+field, "must be https or a loopback address")
		}
	}
}

func checkFacts(at, accessType, skill, action, resource string, report reporter) {
	_, err := policy.CompileFacts(accessType, skill, action, resource)
	if fault, ok := errors.AsType[*policy.FactError](err); ok {
		report(at+fault.Fact, fault.Err.Error())
	}
}

// CheckRules reports each of the API's rules that message breaks, with the field in
// its JSON spelling, and returns whether it keeps them all.
func CheckRules(message proto.Message, report func(field, message string)) bool {
	err := protovalidate.Validate(message)
	if invalid, ok := errors.AsType[*protovalidate.ValidationError](err); ok {
		for _, violation := range invalid.Violations {
			report(jsonPath(message.ProtoReflect().Descriptor(), violation), violation.Proto.GetMessage())
		}
	} else if err != nil {
		report("", err.Error())
	}
	return err == nil
}

func jsonPath(message protoreflect.MessageDescriptor, violation *protovalidate.Violation) string {
	var path []string
	for _, element := range violation.Proto.GetField().GetElements() {
		// An element without a number names a oneof, which JSON does not spell.
		field := message.Fields().ByNumber(protoreflect.FieldNumber(element.GetFieldNumber()))
		if field == nil {
			break
		}
		name := field.JSONName()
		if element.HasIndex() {
			name += fmt.Sprintf("[%d]", element.GetIndex())
		}
		if path, message = append(path, name), field.Message(); message == nil {
			break
		}
	}
	return strings.Join(path, ".")
}
