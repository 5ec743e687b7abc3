// Command validateproto writes proto/buf/validate/validate.proto from the
// descriptor in its Go package, so that buf needs no schema registry.
package main

import (
	"log"

	"buf.build/gen/go/bufbuild/protovalidate/protocolbuffers/go/buf/validate"
	"github.com/jhump/protoreflect/v2/protoprint"
	"google.golang.org/protobuf/reflect/protoreflect"
)

func main() {
	files := []protoreflect.FileDescriptor{validate.File_buf_validate_validate_proto}
	if err := new(protoprint.Printer).PrintProtosToFileSystem(files, "proto"); err != nil {
		log.Fatal(err)
	}
}
