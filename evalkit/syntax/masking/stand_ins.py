"""Values that are set aside for examples, in the form of those that they replace."""

import itertools
import re
from collections.abc import Iterator

# For each country code, the start of its numbers for fiction. Two digits follow.
_FICTION = {"1": "41555501", "44": "77009000", "33": "6399800", "49": "30231250"}
_IS_FICTION = re.compile(r"(?:1?\d{3})?55501\d\d|(?:44|0)(?:7700900|2079460)\d{3}")
_TEST_CARDS = (
    *("4242424242424242", "4111111111111111", "4012888888881881", "4000056655665556"),
    *("5555555555554444", "5105105105105100", "5200828282828210", "2223003122003222"),
    *("378282246310005", "371449635398431", "30569309025904", "36227206271667"),
    *("6011111111111117", "6011000990139424", "3566002020360505", "6200000000000005"),
    *("4222222222222", "6205500000000000004"),
)
_EXAMPLE_DOMAIN = re.compile(r"[@.](?:example\.(?:com|org|net)|example|test|invalid)$")


def digits_of(text: str) -> str:
    return "".join(str(int(each)) for each in text if each.isdecimal())


def passes_luhn(digits: str) -> bool:
    doubled = (int(digit) * (1 + place % 2) for place, digit in enumerate(reversed(digits)))
    return sum(each // 10 + each % 10 for each in doubled) % 10 == 0


def is_example(value: str) -> bool:
    """`value` is an address in lower case, or digits."""
    return bool(
        value in _TEST_CARDS or _IS_FICTION.fullmatch(value) or _EXAMPLE_DOMAIN.search(value)
    )


def cards_like(digits: str) -> Iterator[str]:
    """Payment providers' test numbers: first those of the same length and brand."""
    yield from sorted(_TEST_CARDS, key=lambda c: (len(c) != len(digits), c[0] != digits[0]))
    numbers = (str(number) for number in itertools.count(4 * 10**15))
    yield from filter(passes_luhn, numbers)


def phones_like(written: str) -> Iterator[tuple[str, str]]:
    """Country codes and national numbers. North America stands in for a country with none."""
    digits = digits_of(written)
    if written.startswith(("+", "00")):
        code = next((code for code in _FICTION if digits.lstrip("0").startswith(code)), "1")
    else:
        code = "1" if digits[0] != "0" else "33" if len(digits) == 10 else "44"
    yield from ((code, f"{_FICTION[code]}{serial:02}") for serial in range(100))
    areas = itertools.cycle(range(201, 411))
    yield from (("1", f"{area}55501{serial:02}") for area in areas for serial in range(100))


def phone_as(written: str, code: str, national: str) -> str:
    digits = digits_of(written)
    if written.startswith(("+", "00")):
        prefix = "" if written[0] == "+" else "00"
        return laid_out_as(written.replace("(0)", ""), prefix + code + national)
    if digits[0] == "0":
        return laid_out_as(written, f"0{national}")
    if len(digits) > len(national):
        return laid_out_as(written, code + national)
    return laid_out_as(written, national[-7:] if len(digits) == 7 else national)


def laid_out_as(written: str, digits: str) -> str:
    """With the same spaces, dashes and brackets, if there are as many digits."""
    if len(digits_of(written)) != len(digits):
        return f"+{digits}" if written.startswith("+") else digits
    rest = iter(digits)
    return re.sub(r"\d", lambda _: next(rest), written)
