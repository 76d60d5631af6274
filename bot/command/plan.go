package command

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// Plan is the command for plans. Its Request.Do says what is wanted.
const Plan Name = "plan"

// The words after plan that change nothing. The others are each a plan.Verb.
const (
	PlanList   = "list"
	PlanStatus = "status"
)

var planWords = []string{PlanList, "run", PlanStatus, "pause", "resume", "abort", "retry", "rollback"}

var planSpec = Spec{
	Use: "plan " + strings.Join(planWords, "|") + " [NAME] [KEY=VALUE]...", Group: Acting, Short: "Run a staged upgrade from the configuration, and steer it",
	Examples: []string{"plan list", "plan run search version=2.19.1", "plan status search", "plan resume search"},
	Flags: []Flags{reasonFlag, OutputFlags, func(f *pflag.FlagSet, r *Request) {
		f.BoolVar(&r.Detach, "detach", false, "in a terminal, return at once and do not follow the run")
	}},
}

func (r *Request) takePlan(args []string) error {
	if r.Do = PlanList; len(args) > 0 {
		r.Do, args = strings.ToLower(Undress(args[0])), args[1:]
	}
	if !slices.Contains(planWords, r.Do) {
		return fmt.Errorf("plan cannot %.60q", r.Do)
	}
	if len(args) > 0 && r.Do != PlanList && !strings.Contains(args[0], "=") {
		r.Target, args = Undress(args[0]), args[1:]
	}
	if r.Do == "run" && r.Target == "" {
		return errors.New("plan run needs a NAME")
	}
	for _, arg := range args {
		key, value, ok := strings.Cut(Undress(arg), "=")
		switch key = strings.ToLower(key); {
		case r.Do != "run":
			return fmt.Errorf("%.60q is one word too many", arg)
		case !ok || value == "":
			return fmt.Errorf("%.60q is not KEY=VALUE", arg)
		case r.Params[key] != "":
			return fmt.Errorf("%.60q is given twice", key)
		case r.Params == nil:
			r.Params = map[string]string{}
		}
		r.Params[key] = Undress(value)
	}
	return r.Check()
}
