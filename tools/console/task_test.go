package console_test

import (
	"strings"
	"testing"

	"github.com/agentshim/agentshim/clis"
	"github.com/agentshim/agentshim/pkg/forge/forgetest"
	"github.com/agentshim/agentshim/tools/rig"
)

// shop is a small project with a bug. Its tests need only the shell and Node.
var shop = map[string]string{
	"README.md": "# Shop\n",
	"Makefile":  ".PHONY: test\ntest:\n\tnode --test --test-reporter=dot\n",
	"src/cart.js": `const { discountFor } = require("./coupons.js");

exports.total = (items, coupon) => {
  let cents = 0;
  for (const item of items) {
    cents += item.cents;
  }
  return cents - discountFor(coupon, cents);
};
`,
	"src/coupons.js": "exports.discountFor = (coupon, cents) => (coupon ? cents * coupon.rate : 0);\n",
	"test/cart.test.js": `const assert = require("node:assert");
const test = require("node:test");
const { total } = require("../src/cart.js");

test("counts each piece", () => assert.equal(total([{ cents: 250, quantity: 3 }]), 750));
test("charges whole cents", () => assert.equal(total([{ cents: 999, quantity: 1 }], { rate: 0.1 }), 899));
`,
}

const (
	task        = "Customers who order several of one item are charged for only one. Find the cause and fix it."
	fixQuantity = `sed -i 's/item.cents;/item.cents * item.quantity;/' src/cart.js`
	fixRounding = `sed -i 's/cents \* coupon.rate/Math.round(&)/' src/coupons.js`
)

// playTask has the model fix one bug, and then the other that the check finds.
func playTask(prompt string) string {
	switch {
	case strings.HasPrefix(prompt, "The check has failed"):
		return "[[preface A coupon can also leave a fraction of a cent.]] [[shell " + fixRounding + "]] " +
			"[[say `total()` ignored each item's **quantity**. It now multiplies by it, and discounts are rounded to whole cents.]]"
	case strings.Contains(prompt, task):
		return "[[wait 1s]] [[shell grep -rn cents src]] [[preface The loop adds each price only once.]] [[wait 1s]] " +
			"[[shell " + fixQuantity + "]] [[say The total now counts every piece.]]"
	case strings.Contains(prompt, "Try it with reduce"):
		return "[[shell cat src/coupons.js]] [[say The loop reads better, so I have left it.]]"
	}
	return prompt
}

func TestATaskFromItsFirstMessageToItsPullRequest(t *testing.T) {
	s := newSite(t)
	s.isTeam = !*team // so that each run covers both layouts
	forge := forgetest.GitHub(t)
	forge.Commit("main", shop)
	s.repos = forge.RepoURL()
	s.rig.Only("claude").Model.Interpret = playTask
	s.start(forge.Settings(), rig.Env{"SHIM_TRACE_URL": "http://127.0.0.1:16686/trace/"})
	s.Sees("Connect a client", clis.Tested("@anthropic-ai/claude-code"))
	s.Look("overview-new")

	s.Press("Or begin")
	s.Write("context_id", "cart-total")
	s.Write("repo", forge.RepoURL())
	s.Write("text", task)
	s.Write("verify", "make test")
	s.Look("new")
	s.Press("Send")
	s.Sees("grep -rn cents src", "running")
	s.Sees("total() ignored each item's quantity", "completed", "+    cents += item.cents * item.quantity;", "2 files")
	s.Until(`document.querySelector(".steps .failed").closest("details").textContent.includes("charges whole cents")`, "true")
	s.Until(`document.querySelector("[name=verify]").value`, "make test")

	s.Press("Push, or open")
	s.Write("title", "Charge for every piece")
	s.Tick("follow")
	s.Look("publish")
	s.Press("Open the pull request")
	s.Sees("Pull request #1", "#1, followed", "agentshim/cart-total")
	pull := forge.PullRequests()[0]
	rig.Equal(t, []any{pull.Title, pull.Draft}, []any{"Charge for every piece", false})
	s.Press("src/")
	s.Sees("coupons.js\n")
	s.Look("conversation")

	s.Press("Details, 2 files")
	s.Sees("-    cents += item.cents;", "Math.round", "Tokens")
	rig.Equal(t, s.Eval(`document.querySelectorAll("a[href*='16686/trace/']").length`), "1")
	s.Look("job")

	s.Eval("history.back()")
	s.Press("Fork")
	s.Write("context_id", "with-reduce")
	s.Write("text", "Try it with reduce.")
	s.Look("fork")
	s.Press("Send")
	s.Sees("with-reduce", "I have left it", "2 files", "Not shown: 1 earlier turn")
	s.Press("Push, or open")
	s.Press("Push only")
	s.Sees("Pushed ", "agentshim/with-reduce")
	rig.Contains(t, forge.File("agentshim/with-reduce", "src/cart.js"), "item.quantity")

	for _, page := range [][2]string{{"Jobs", "Took"}, {"Conversations", "Last used"}, {"Overview", "By caller and agent"}} {
		s.Press(page[0])
		s.Sees(page[1])
		s.Look(strings.ToLower(page[0]))
	}
}

func TestTheAttemptsOfABestOfShowSideBySide(t *testing.T) {
	s := newSite(t)
	repo := s.newRepo(shop)
	s.agents = []string{"claude", "codex"}
	s.rig.Model.Interpret = func(prompt string) string {
		if strings.HasPrefix(prompt, "The check has failed") {
			return "[[say I cannot see what else is wrong.]]"
		}
		return "[[shell " + fixQuantity + "]] [[shell test -n \"$CLAUDECODE\" || " + fixRounding + "]] [[say It counts every piece now.]]"
	}
	s.start(rig.Env{"SHIM_GEMINI_BIN": "/not-installed"})
	s.Open("#/new")
	s.Write("repo", repo)
	s.Write("text", task)
	s.Write("verify", "make test")
	s.Press("Let other attempts compete")
	s.Tick("rival-codex")
	s.Press("Send")
	s.Sees("Best of 2", "Only codex", "winner", "The check still fails", "Math.round")
	s.Look("best-of")
	const columns = `[...document.querySelectorAll(".attempts h2")]`
	rig.Equal(t, s.Eval(columns+".map(e => e.innerText)"), "codex,claude")
	rig.Equal(t, s.Eval("new Set("+columns+".map(e => Math.round(e.closest('article').offsetTop))).size"), "1")
	s.Press("Go on with it")
	s.Sees("with claude", "I cannot see what else is wrong.", "Use again")
}
