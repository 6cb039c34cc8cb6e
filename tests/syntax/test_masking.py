"""Masking keeps a value's form, is the same everywhere, and spares what is not personal."""

import pytest

from evalkit.syntax.personal_data import Mask, passes_luhn


def masked(data, context=""):
    return Mask([(data, context)])(data)


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("Write to Kim.O'Neil+x@mail.acme.co.uk.", "Write to user1@example.com."),
        ("邮箱是kim@acme.cn谢谢", "邮箱是user1@example.com谢谢"),
        ("/u?to=kim%40acme.io", "/u?to=user1%40example.com"),
        ("kim@acme.io, user1@example.com", "user2@example.com, user1@example.com"),
        ("It is (212) 736-5000.", "It is (415) 555-0100."),
        ("(212-736-5000)", "(415-555-0100)"),
        ("212.736.5000 or 212 736 5001", "415.555.0100 or 415 555 0101"),
        ("+1 212 736 5000, so 2127365000", "+1 415 555 0100, so 4155550100"),
        ("+44 7911 123456, so 07911 123456", "+44 7700 900000, so 07700 900000"),
        ("06 12 34 56 78", "06 39 98 00 00"),
        ("+91 98765 43210", "+14155550100"),
        ("打电话13912345678", "打电话14155550100"),
        ("Call me on 736-5000", "Call me on 555-0100"),
        ("room 12 212-736-5000", "room 12 415-555-0100"),
        ("Order 1041, phone 2127365000", "Order 1041, phone 4155550100"),
        ("4532 0151 1283 0366 12/27", "4242 4242 4242 4242 12/27"),
        ("4532015112830366, ending in 0366", "4242424242424242, ending in 4242"),
        ("3400-000000-00009", "3782-822463-10005"),
        ("key sk-proj-a1b2c3d4e5f6g7h8i9", "key masked-secret-1"),
        ("My password is hunter22.", "My password is masked-secret-1."),
    ],
)
def test_a_value_keeps_its_form(text, wanted):
    assert masked(text) == wanted


@pytest.mark.parametrize(
    "text",
    [
        "Order 1234567890, and order 212-736-5000",
        "Order 4532015112830366",
        "112-7365000-1234567 and ORD-212-736-5000",
        "Call me on 2024-05-15 10:30, or 05/06/2024 or 01.02.2024 10:30",
        "Call about $1234567.89, 1,234,567 or +1234567.50",
        "1715785200 1715785200123 192.168.100.200 pkg@1.2.3",
        "550e8400-e29b-41d4-a716-446655440000",
        "kim@example.org, 415-555-0123, 4111 1111 1111 1111",
        "My password is wrong",
    ],
)
def test_other_values_stay(text):
    assert masked(text) == text


def test_a_value_is_the_same_in_keys_numbers_and_ids():
    data = {
        "input": "2127365000, KIM@acme.io",
        "args": {"phoneNumber": 2127365000, "order_id": 2127365999, "password": "opensesame"},
        "result": {"kim@acme.io": {"id": "cus_2127365000", "note": "opensesame"}},
    }
    assert masked(data) == {
        "input": "4155550100, user1@example.com",
        "args": {"phoneNumber": 4155550100, "order_id": 2127365999, "password": "masked-secret-1"},
        "result": {"user1@example.com": {"id": "cus_4155550100", "note": "masked-secret-1"}},
    }


def test_a_bare_number_is_what_was_asked_for():
    assert masked("2127365000", "What is your phone number?") == "4155550100"
    assert masked("2127365000", "What is your order number?") == "2127365000"


def test_many_values_stay_apart():
    phones = masked([f"212-736-{n}" for n in range(5000, 5150)])
    assert len(set(phones)) == 150
    numbers = filter(passes_luhn, map(str, range(4532015112830000, 4532015112830300)))
    cards = masked(list(numbers))
    assert len(set(cards)) == 30 and all(map(passes_luhn, cards))
