package main

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/structpb"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/policy"
)

// callFlags describe one call.
type callFlags struct {
	call           waybillv1.DescribedCall
	subject, actor waybillv1.DescribedPrincipal
	names          []string
}

// addCallFlags must add a command's first flags, since it notes the names of all.
func addCallFlags(command *cobra.Command) *callFlags {
	f, flags := new(callFlags), command.Flags()
	principalFlag(flags, &f.subject, "subject", "who began the chain, as `PROVIDER/SUBJECT`")
	flags.StringArrayVar(&f.subject.Groups, "group", nil, "a `GROUP` of the subject; may be repeated")
	objectFlag(flags, &f.subject.Claims, "claims", "the subject's other claims, as a `JSON` object")
	principalFlag(flags, &f.actor, "actor", "the agent that calls, as `PROVIDER/SUBJECT`, if not the subject")
	flags.StringVar(&f.actor.Client, "client", "", "the `NAME` of the Client that calls, in place of --actor")
	flags.StringArrayVar(&f.actor.Groups, "actor-group", nil, "a `GROUP` of the actor; may be repeated")
	objectFlag(flags, &f.actor.Claims, "actor-claims", "the actor's other claims, as a `JSON` object")
	flags.Var(checked{new(string), f.setTarget}, "target", "the `TARGET`: agent:BRIDGE/NAME, tool:SERVER/NAME, prompt:SERVER/NAME, resource:SERVER/URI or server:SERVER")
	flags.StringVar(&f.call.Operation, "operation", "", "the `OPERATION` as in a receipt, if not the target's usual one")
	flags.StringVar(&f.call.Skill, "skill", "", "the `SKILL`, in place of what the target's facts give")
	flags.StringVar(&f.call.Action, "action", "", "the `ACTION`, likewise")
	flags.StringVar(&f.call.Resource, "resource", "", "the `RESOURCE`, likewise")
	objectFlag(flags, &f.call.Arguments, "arguments", "a tool's or a prompt's arguments, as a `JSON` object")
	objectFlag(flags, &f.call.Message, "message", "the message to an agent as expressions see it, as a `JSON` object")
	objectFlag(flags, &f.call.Metadata, "metadata", "the request's metadata, as a `JSON` object")
	timeFlag(command, &f.call.Time, "time", "the `TIME` of the call, if not now")
	flags.VisitAll(func(flag *pflag.Flag) { f.names = append(f.names, flag.Name) })
	return f
}

func (f *callFlags) setTarget(text string) error {
	accessType, path, typed := strings.Cut(text, ":")
	if !typed {
		return errors.New("must be like agent:ops/triage or tool:tickets/get_incident")
	}
	holder, name, _ := strings.Cut(path, "/")
	if f.call.Target = (&waybillv1.Target{AccessType: accessType, Server: holder, Name: name}); accessType == policy.AccessAgent {
		f.call.Target.Bridge, f.call.Target.Server = holder, ""
	}
	return nil
}

func (f *callFlags) described() (*waybillv1.DescribedCall, error) {
	if f.call.Subject = &f.subject; f.subject.GetProvider() == "" || f.call.GetTarget() == nil {
		return nil, errors.New("describe a call with --subject and --target, or give --cases; see waybill check --help")
	}
	if f.actor.GetProvider() != "" || f.actor.GetClient() != "" {
		f.call.Actor = &f.actor
	} else if f.actor.Groups != nil || f.actor.Claims != nil {
		return nil, errors.New("--actor-group and --actor-claims need --actor")
	}
	return &f.call, nil
}

func principalFlag(flags *pflag.FlagSet, principal *waybillv1.DescribedPrincipal, name, usage string) {
	flags.Var(checked{new(string), func(text string) error {
		if principal.Provider, principal.Subject, _ = strings.Cut(text, "/"); principal.GetProvider() == "" || principal.GetSubject() == "" {
			return errors.New("must be a provider and a subject, like corp/dana")
		}
		return nil
	}}, name, usage)
}

func objectFlag(flags *pflag.FlagSet, object **structpb.Struct, name, usage string) {
	flags.Var(checked{new(string), func(text string) error {
		*object = new(structpb.Struct)
		if protojson.Unmarshal([]byte(text), *object) != nil {
			return errors.New("must be a JSON object")
		}
		return nil
	}}, name, usage)
}
