"""Each rule accepts the true citation, and rejects the nearest false one."""

import re

import pytest

from tests.evidence.samples import check, statuses, write_samples

PY, TS, GO, ZH = "src/gate.py", "web/pay.ts", "svc/pay.go", "prompts/规则.txt"
DATA = ("conf/app.json", "conf/app.yaml", "conf/app.toml")


def pairs(path, *rows):
    return [(f"{path} · {true}", f"{path} · {false}", status) for true, false, status in rows]


def in_data(*rows):
    return [pair for path in DATA for pair in pairs(path, *rows)]


RULES = {
    "verbatim, with runs of white space equal": [
        *pairs(PY, ("may_submit(self, state, limit)", "may_submit(self, limit, state)", "weak")),
        *pairs(TS, ("settleInvoice(id:   string)", "settleInvoice(id:string)", "weak")),
        *pairs(GO, ("error { return chargeV2(id)", "error { return ChargeV2(id)", "broken")),
        *pairs(ZH, ("必须确认电话号码", "必须确认手机号码", "broken")),
        *in_data(("timeout_ms", "Timeout_ms", "broken")),
    ],
    "identifier edges": [
        *pairs(PY, ("charge_v2", "charge", "broken"), ("def may_submit", "def may_sub", "broken")),
        *pairs(TS, ("chargeV2", "charge", "broken"), ("const invoices$", "const invoices", "weak")),
        *pairs(GO, ("SettleInvoice", "Invoice", "broken")),
        *pairs(ZH, ("工单之前", "工单之后", "broken"), ("send_message", "send_mess", "broken")),
        *in_data(("retries_v2", "retries", "broken")),
    ],
    "a definition in a comment or string": [
        *pairs(
            PY,
            ("def may_submit", "def commented_out", "broken"),
            ("type mismatch", "def in_a_prompt", "broken"),
        ),
        *pairs(
            TS,
            ("function settleInvoice", "function commentedOut", "broken"),
            ("export async function settleInvoice(", "function inAString", "broken"),
            ("const snippet", "const inATemplate", "broken"),
            ("class Billing", "class InABlock", "broken"),
        ),
        *pairs(
            GO,
            ("func SettleInvoice", "func CommentedOut", "broken"),
            ("func (s *Server) RefundAll", "func InARawString", "broken"),
        ),
        *pairs("web/view.tsx", ("function ReceiptView", "function inATitle", "broken")),
        *pairs("src/pay.rs", ("fn settle_invoice", "fn commented_out", "broken")),
    ],
    "a bare name in a comment": [
        *pairs(
            PY,
            ("HANDOVER_CODE", "legacy_helper", "weak"),
            ("HANDOVER_CODE", "legacy_helpr", "broken"),
            ("ask legacy_helper", "documented_only", "weak"),
        ),
        *pairs(TS, ("inAString", "legacyHelper", "weak")),
        *pairs(GO, ("chargeV2", "legacyHelper", "weak")),
        *pairs("src/pay.c", ("RETRY_LIMIT", "LEGACY_LIMIT", "weak")),
        *in_data(("address", "legacy_option", "weak"))[1:],
    ],
    "a keyword alone": [
        *pairs(
            PY,
            ("template", "continue", "weak"),
            ("return False", "async def", "weak"),
            ("async def record_entry", "import", "weak"),
        ),
        *pairs(TS, ("export const farBelow", "function", "weak")),
        *pairs("web/view.tsx", ("const module", "export const", "weak")),
        *pairs(GO, ("package pay", "package", "weak")),
        (f"{DATA[0]} · template", f"{PY} · False", "weak"),
    ],
    "a short anchor": [
        *pairs(PY, ("budget", "state", "weak"), ("ok @ 18", "ok @ 16", "weak")),
        *pairs(TS, ("note", "id", "weak"), ("id @ 6-7", "id @ 2-4", "weak")),
        *pairs(GO, ("query", "string", "weak")),
        *pairs(ZH, ("摘要", "用户", "weak"), ("用户 @ 3", "用户 @ 1", "weak")),
        *pairs(DATA[0], ("level", '": {"', "weak")),
        *pairs(DATA[1], ("level", ":", "weak")),
        *pairs(DATA[2], ("level", "server", "weak"), ("server @ 2", "server @ 3", "weak")),
    ],
    "words that are not as written, or invented": [
        *pairs(
            PY,
            ("class Gate", "class may_submit", "weak"),
            ("MAX_RETRIES = 3", "MAX_RETRIES = 5", "broken"),
        ),
        *pairs(TS, ("function settleInvoice", "function neverWritten", "broken")),
        *pairs(GO, ("RefundAll(id", "func RefundAll", "weak")),
        *pairs(ZH, ("拒绝来电时，改用", "拒绝来电 改用即时消息", "weak")),
        *pairs(ZH, ("调用send_message", "调用send_letter", "broken")),
        *in_data(("debug", "level verbose", "broken"), ("logging", "debug level", "weak")),
    ],
    "a line number in the anchor": [
        *pairs(PY, ("may_submit @ 16", "may_submit L16", "broken")),
        *pairs(TS, ("settleInvoice @ 6", "settleInvoice:6", "broken")),
        *pairs(GO, ("SettleInvoice @ 6-8", "SettleInvoice (lines 6-8)", "broken")),
        *pairs(ZH, ("撤回授权 @ 3", "撤回授权第3行", "broken")),
    ],
    "a list counts as its worst name": [
        *pairs(
            PY,
            ("may_submit / record_entry", "may_submit / record_exit", "broken"),
            ("may_submit/far_below", "may_submit/legacy_helper", "weak"),
            ("may_submit、record_entry @ 16-23", "may_submit、far_below @ 16", "drifted"),
        ),
        *pairs(TS, ("Billing（refundAll）", "Billing（refundOne）", "broken")),
        *pairs(GO, ("SettleInvoice/RefundAll", "legacyHelper/RefundOne", "broken")),
        *pairs(ZH, ("撤回授权、处理摘要", "撤回授权、退款摘要", "broken")),
        *in_data(("timeout_ms/retries_v2", "timeout_ms/retries_v3", "broken")),
    ],
    "structure": [
        *pairs(
            PY,
            ("Gate.may_submit", "Ledger.may_submit", "broken"),
            ("Gate.inherited()", "Gate.record_entry()", "broken"),
            ("Gate.budget", "Fence.budget", "broken"),
            ("Ledger.record_entry @ 23", "Ledger.record_entry @ 7", "drifted"),
        ),
        *in_data(
            ("server.timeout_ms", "client.timeout_ms", "broken"),
            ("server.hosts[0].address", "server.hosts[1].address", "broken"),
            ("server.hosts.address", "server.address", "broken"),
            ("logging.level @ 27", "logging.level @ 1", "drifted"),
        ),
        *pairs(DATA[0], ("client.editor.tabSize", "server.editor.tabSize", "broken")),
        *pairs("tsconfig.json", ("options.strict", "options.$schema", "broken")),
        *pairs(DATA[1], ("提示.问候", "server.问候", "broken")),
    ],
    "symbols": [
        (f"{PY}::Gate::may_submit", f"{PY}::Ledger::may_submit", "broken"),
        (f"{PY}::far_below[a-1]", f"{PY}::far_above[a-1]", "broken"),
        (f"{PY}::Gate", f"{PY}::moved_away::may_submit", "weak"),
        (f"{TS}::Billing::refundAll", f"{TS}::Billing::refundOne", "broken"),
        (f"{GO}::SettleInvoice", f"{GO}::CommentedOut", "weak"),
    ],
    "drift is over five lines": [
        *pairs(
            PY,
            ("def may_submit @ 21", "def may_submit @ 22", "drifted"),
            ("def may_submit @ 2-11", "def may_submit @ 2-10", "drifted"),
        ),
        (f"{TS} L11–14 · settleInvoice", f"{TS} L12–14 · settleInvoice", "drifted"),
        *pairs(GO, ("func FarBelow @ 31", "func FarBelow @ 900", "drifted")),
        *pairs(ZH, ("处理摘要 @ 24", "处理摘要 @ 3", "drifted")),
        *in_data(("timeout_ms @ 6", "timeout_ms @ 9", "drifted")),
    ],
    "no anchor": [
        (f"{PY} · def far_below @ 47", f"{PY}:47", "weak"),
        (f"{PY} · def far_below", f"{PY}:48", "broken"),
        (f"{TS} L6 · settleInvoice", f"{TS} · L6–9", "weak"),
        (f"{GO}·SettleInvoice", f"{GO} · L6–900", "broken"),
        (f"{ZH}・处理摘要", f"{ZH}:0", "broken"),
        (f"[gate.py · class Gate](../{PY}#L12)", f"[the gate](../{PY}#L12-L19)", "weak"),
    ],
    "paths": [
        (f"../{PY} · class Gate", "lib/gate.py · class Gate", "broken"),
        (f"./{PY} · class Gate", "src/Gate.py · class Gate", "broken"),
        (f"src/../{GO} · FarBelow", "Svc/pay.go · FarBelow", "broken"),
        (f"[pay.ts · farBelow](../{TS})", f"[pay.ts · farBelow]({TS})", "broken"),
        (f"[pay.ts · farBelow](/{TS})", f"[{TS} · farBelow](../{GO})", "broken"),
        (f"{PY} · far_below", "src/shared.py · class Ledger", "broken"),
        ("src/shared.py · def moved_away", f"{PY} · def moved_away", "weak"),
    ],
}


@pytest.mark.parametrize("rule", RULES)
def test_the_true_citation_holds_and_the_false_one_offers_what_does(project, rule):
    expected = {true: "verified" for true, _, _ in RULES[rule]}
    expected |= {false: status for _, false, status in RULES[rule]}
    checked = check(write_samples(project), list(expected))
    assert {text: found.status for text, found in checked.items()} == expected
    offered = set()
    for found in checked.values():
        if found.status in ("weak", "broken"):
            offers = re.findall("`([^`]+)`", found.message.partition("; ")[2])
            assert offers or re.search("the anchor is in", found.message), found
            offered |= {text if "·" in text else f"{found.path} · {text}" for text in offers}
    assert statuses(project, offered) == dict.fromkeys(offered, "verified")
