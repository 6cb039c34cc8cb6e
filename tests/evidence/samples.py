"""A small project in several languages, and a way to check many citations in one run."""

import os

from hypothesis import Phase, settings

from evalkit.evidence.report import check_documents
from evalkit.evidence.tree import FileTree
from evalkit.suite import config
from evalkit.suite.config import SettingsFile, find_project

LEADS_OUT = (
    "leads out of the project, so it is not read; pin it to a repository in [evidence] repos"
)
PADDING = "\n" * 20
FILES = {
    "src/gate.py": f'''\
"""Decides. See documented_only."""
from shared import moved_away

MAX_RETRIES = 3
PROMPT = """Never write def in_a_prompt, nor say type mismatch; say HANDOVER_CODE."""
# def commented_out(state): ask legacy_helper
class Base:
    def inherited(self):
        return False


class Gate(Base):
    def __init__(self):
        self.budget = 0

    def may_submit(self,   state,
                   limit):
        ok = charge_v2(state)  # it's "fine"
        return ok and moved_away(limit)


class Ledger:
    async def record_entry(self, template):
        for row in template:
            continue
{PADDING}def far_below(x):
    return "提交工单之前必须确认"
''',
    "src/shared.py": "def moved_away(limit):\n    return limit\n",
    "web/pay.ts": f"""\
// function commentedOut() uses legacyHelper
const pattern = /['"`]/;
const note = "function inAString";
const snippet = `const inATemplate = ${{pattern}}`;
/* class InABlock */
export async function settleInvoice(id: string) {{
  const invoices$ = chargeV2(id);
  return invoices$;
}}
export class Billing {{
  refundAll(id: string) {{ return id; }}
}}
{PADDING}export const farBelow = 1;
""",
    "svc/pay.go": f"""\
package pay

// func CommentedOut() uses legacyHelper
const query = `func InARawString()`

func SettleInvoice(id string) error {{
\treturn chargeV2(id)
}}

func (s *Server) RefundAll(id string) {{}}
{PADDING}func FarBelow() {{}}
""",
    "web/view.tsx": """\
export const Notice = () => <p>Don't pay twice</p>;
export function ReceiptView() {
  return <p title="function inATitle">It's paid</p>;
}
const module = 1;
""",
    "tsconfig.json": '{"$schema": "https://x", /* a */ "options": {"strict": true, // b\n},}',
    "src/pay.rs": "// fn commented_out()\npub fn settle_invoice<'a>(id: &'a str) {}\n",
    "src/pay.c": "#define RETRY_LIMIT 3\n#include <payments.h>\n/* LEGACY_LIMIT */\n",
    "conf/app.json": f"""\
{{"server": {{"timeout_ms": 5, "hosts": [{{"address": "a"}}]}},
 "client": {{"retries_v2": 3, "editor.tabSize": 2}},{PADDING}
 "logging": {{"level": "debug"}}, "template": 1}}
""",
    "conf/app.yaml": f"""\
# legacy_option
server:
  timeout_ms: 5
  hosts:
    - address: a
client:
  retries_v2: 3
提示:
  问候: 你好
{PADDING}logging:
  level: debug
""",
    "conf/app.toml": f"""\
# legacy_option
[server]
timeout_ms = 5
[[server.hosts]]
address = "a"
[client]
retries_v2 = 3
{PADDING}[logging]
level = "debug"
""",
    "prompts/规则.txt": f"""\
提交工单之前必须确认电话号码。
用户拒绝来电时，改用即时消息，调用send_message发送。
用户可以撤回授权。
{PADDING}最后给出处理摘要。
""",
}


def write_samples(project):
    for name, text in FILES.items():
        project.write(name, text)
    return project


def sized(usual, under_mutmut):
    """mutmut runs the tests once for each of some thousands of mutants."""
    return under_mutmut if "MUTANT_UNDER_TEST" in os.environ else usual


def searching(examples):
    """Under mutmut only written examples run: to draw more, Hypothesis parses every mutant."""
    return settings(max_examples=examples, phases=sized(list(Phase), [Phase.explicit]))


def configured(project):
    return find_project(project.root) or config.Project(
        project.root, config.Config(), SettingsFile("evalkit.toml", "")
    )


def report_on(project, *names, **options):
    documents = [project.root / name for name in names]
    return check_documents(configured(project), FileTree(project.root), documents, **options)


def check(project, citations, doc="docs/notes.md"):
    """What is said of each citation, by its text. Links bring their own markup."""
    written = [text if text[0] == "[" else f"`{text}`" for text in citations]
    project.write(doc, "".join(f"- {text}\n" for text in written))
    found = report_on(project, doc).citations
    assert [each.line for each in found] == list(range(1, len(citations) + 1))
    return dict(zip(citations, found, strict=True))


def statuses(project, citations):
    return {text: found.status for text, found in check(project, list(citations)).items()}


def said(project, citations, doc="docs/notes.md"):
    found = check(project, list(citations), doc)
    return {text: f"{each.status}: {each.message}" for text, each in found.items()}
