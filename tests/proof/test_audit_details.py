"""What `audit --save` masks beside addresses, phone numbers and cards."""

import json

import pytest

from evalkit.syntax.personal_data import Mask

KEY = "-----BEGIN RSA PRIVATE" + " KEY-----\nProc-Type: 4\nMIIEowIBAAKC"


@pytest.mark.parametrize(
    ("data", "private"),
    [
        ({"Set-Cookie": "sid=abc123def; Path=/"}, "abc123def"),
        ({"cookies": {"sid": "abc123def"}}, "abc123def"),
        ("Cookie: a=1; sid=abc123def", "abc123def"),
        (KEY, "MIIEow"),
        ("Mine is 078-05-1120.", "1120"),
        ({"passportNumber": "X1234567"}, "1234567"),
        ("Pay BE68 5390 0754 7034 then stop", "5390"),
        ("Pay DE89370400440532013000.", "0532013"),
        ([{"customer_name": "Ada Byron"}, "Hello, Ada Byron!"], "Byron"),
        ({"name": "Ada Byron", "email": "ada@example.com"}, "Byron"),
        ({"customer": {"name": "Ada Byron"}}, "Byron"),
        ({"shippingAddress": {"line1": "12 Elm Road"}}, "Elm"),
    ],
)
def test_a_personal_detail_is_masked(data, private):
    assert private not in json.dumps(Mask([(data, "")])(data))


def test_names_of_things_stay():
    data = {
        "name": "refund",
        "args": {"product_name": "Cookie tin", "order": "AB12 3456 7890 1234"},
    }
    assert Mask([(data, "")])(data) == data
