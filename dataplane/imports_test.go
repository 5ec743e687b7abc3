package dataplane_test

import (
	"os/exec"
	"regexp"
	"testing"
)

func TestAReplicaLinksNoControllerAndNoSQL(t *testing.T) {
	packages, err := exec.Command("go", "list", "-deps", "./...").Output()
	if err != nil {
		t.Fatal(err)
	}
	if found := regexp.MustCompile(`(?m)^(database/sql|.*/controlplane.*|modernc\.org/.*)$`).FindAll(packages, -1); found != nil {
		t.Errorf("dataplane imports %s", found)
	}
}
