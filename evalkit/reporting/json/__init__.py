"""Each result as JSON. Outside programs rely on these keys: add to them, but change none."""
