"""A message means after the proxy what it meant before, whichever parser has read it."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolsearch.protocol.messages import decode, encode

values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(10**40), 10**40)
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=4), inner, max_size=4)
    ),
    max_leaves=8,
)
numerals = st.from_regex(
    r"-?(0|[1-9][0-9]{0,30})(\.[0-9]{1,30})?([eE][-+]?[0-9]{1,3})?", fullmatch=True
)


@given(values, st.booleans())
def test_values_and_the_order_of_keys_are_kept(value, escaped):
    read, whole = decode(json.dumps(value, ensure_ascii=escaped).encode())
    # Unlike `==`, this tells 1 from 1.0 and 0.0 from -0.0.
    assert (repr(read), whole) == (repr(value), True)
    assert repr(json.loads(encode(read))) == repr(value)


@given(numerals)
def test_a_number_keeps_its_digits_and_has_pythons_value(numeral):
    for beside in ("0", "NaN"):  # The second takes the lenient parser.
        value = decode(f"[{numeral},{beside}]".encode())[0][0]
        assert (encode(value).decode(), value) == (numeral, json.loads(numeral))


def test_an_integer_that_is_too_long_for_python_keeps_its_digits():
    assert encode(decode(text := b"[%b]" % (b"7" * 5000))[0]) == text


@pytest.mark.parametrize(
    ("given", "sent"),
    [
        (b"[NaN,-Infinity,1e400]", "[null,null,1e400]"),
        (
            b'{"\\ud83d":["\\udc00",NaN,18446744073709551617]}',
            '{"\ufffd":["\ufffd",null,18446744073709551617]}',
        ),
        (b'["caf\xe9"]', '["caf\ufffd"]'),
        (b'\xef\xbb\xbf{"a":1}', '{"a":1}'),
    ],
)
def test_what_a_strict_parser_refuses_is_passed_on_in_a_form_that_it_takes(given, sent):
    assert encode(decode(given)[0]) == sent.encode()
