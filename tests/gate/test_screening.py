"""What a project's own command prints of holdout stays out of the gate's findings."""

from tests.gate.shop import append, command_check, gate


def test_a_line_that_quotes_holdout_is_left_out(shop):
    code = "import glob; exit(''.join(open(f).read() for f in glob.glob('cases/*/*.yaml')))"
    append(shop, "evalkit.toml", command_check("dump", code))
    result = gate(shop, "--only", "dump")
    message = result.checks["dump"]["findings"][0]["message"]
    assert (result.code, "Where has my parcel" in message) == (1, True)
    assert "zebrawood" not in message + (shop.root / "reports/gate.json").read_text()
