package inframanager

import (
	"cmp"
	"fmt"
	"net/url"
	"strings"

	"cloud.google.com/go/config/apiv1/configpb"

	"github.com/rollcall/rollcall/rollout"
)

// failure is what a revision or a deployment says went wrong.
type failure struct {
	// code is the name of an error code, or its number if it is newer than this client.
	code, detail string
	errors       []*configpb.TerraformError
	build, logs  string
}

func (r revision) failure() failure {
	return failure{r.GetErrorCode().String(), r.GetStateDetail(), r.GetTfErrors(), r.GetBuild(), cmp.Or(r.GetErrorLogs(), r.GetLogs())}
}

func deploymentFailure(d *configpb.Deployment) failure {
	return failure{d.GetErrorCode().String(), d.GetStateDetail(), d.GetTfErrors(), d.GetDeleteBuild(), cmp.Or(d.GetErrorLogs(), d.GetDeleteLogs())}
}

// meanings words each error code of revisions and deployments.
var meanings = map[string]rollout.Cause{
	"ERROR_CODE_UNSPECIFIED":              {Reason: "ApplyFailed", Message: "the blueprint was not applied"},
	"REVISION_FAILED":                     {Reason: "ApplyFailed", Message: "the blueprint was not applied"},
	"APPLY_BUILD_RUN_FAILED":              {Reason: "TerraformFailed", Message: "the build that runs Terraform failed"},
	"APPLY_BUILD_API_FAILED":              {Reason: "BuildNotStarted", Message: "Cloud Build could not start the apply"},
	"CLOUD_BUILD_PERMISSION_DENIED":       {Reason: "PermissionDenied", Message: "Cloud Build was denied a permission"},
	"QUOTA_VALIDATION_FAILED":             {Reason: "QuotaExceeded", Message: "a resource would exceed its quota"},
	"EXTERNAL_VALUE_SOURCE_IMPORT_FAILED": {Reason: "InputUnavailable", Message: "another deployment's output could not be read"},
	"DELETE_BUILD_API_FAILED":             {Reason: "DeleteFailed", Message: "Cloud Build could not start the deletion"},
	"DELETE_BUILD_RUN_FAILED":             {Reason: "DeleteFailed", Message: "Terraform could not destroy the resources"},
	"BUCKET_CREATION_PERMISSION_DENIED":   {Reason: "PermissionDenied", Message: "creating the artifacts bucket was denied"},
	"BUCKET_CREATION_FAILED":              {Reason: "BucketNotCreated", Message: "the artifacts bucket could not be created"},
}

// cause gives the first Terraform error, or else what the code means, and where the logs are.
func (f failure) cause(at place, r redactor) *rollout.Cause {
	cause, known := meanings[f.code]
	if !known {
		cause = rollout.Cause{Reason: "UnknownError", Message: "error code " + f.code + ", which rollcall does not know"}
	}
	if lines := f.lines(r); len(lines) > 0 {
		cause.Message = oneLine(lines[0], 300)
		if len(lines) > 1 {
			cause.Message += fmt.Sprintf(" (and %d more)", len(lines)-1)
		}
	} else if detail := oneLine(r.text(f.detail), 300); detail != "" {
		cause.Message += ": " + detail
	}
	if link := cmp.Or(at.buildURL(f.build), f.logs); link != "" {
		cause.Message += "; logs: " + link
	}
	return &cause
}

// lines words each Terraform error.
func (f failure) lines(r redactor) (lines []string) {
	for _, e := range f.errors {
		line := cmp.Or(address(e.GetResourceAddress()), "Terraform")
		if code := e.GetHttpResponseCode(); code != 0 {
			line += fmt.Sprintf(" (HTTP %d)", code)
		}
		lines = append(lines, line+": "+cmp.Or(strings.TrimSpace(r.text(e.GetErrorDescription())), "failed"))
	}
	return lines
}

// place is where a deployment's builds run.
type place struct{ project, location string }

func (at place) buildURL(build string) string {
	if build == "" {
		return ""
	}
	return "https://console.cloud.google.com/cloud-build/builds;region=" + at.location + "/" + url.PathEscape(build) + "?project=" + url.QueryEscape(at.project)
}
