"""The operators of JavaScript and TypeScript, and what they leave alone."""

import re
from collections.abc import Iterator

import tree_sitter_javascript
import tree_sitter_typescript

from evalkit.proof.mutation.mutants.edits import Edit
from evalkit.proof.mutation.mutants.language import Language, Place, both_ways, force, swap
from evalkit.syntax.offsets import spliced

_COMPARISONS = both_ways("< <=", "> >=", "== !=", "=== !==")
_ARITHMETIC = both_ways("+ -", "* /", "& |", "<< >>") | {"%": "/", "**": "*", "^": "&", ">>>": "<<"}
_LOGIC = both_ways("&& ||")
_AUGMENTED = {f"{old}=": f"{new}=" for old, new in (_ARITHMETIC | _LOGIC | {"??": "&&"}).items()}
# Doubled, not removed: `!function () {}()` needs its `!`, and the type stays the same.
_UNARY = both_ways("+ -") | {"!": "!!", "~": "~~"}
_METHODS = both_ways(
    "toLowerCase toUpperCase",
    "startsWith endsWith",
    "trimStart trimEnd",
    "padStart padEnd",
    "indexOf lastIndexOf",
    "some every",
    "min max",
    "floor ceil",
)
_STRINGS = ("string", "template_string")
_CASTS = ("as_expression", "satisfies_expression")
_NEVER = frozenset(
    {
        "abstract_method_signature",
        "ambient_declaration",
        "asserts_annotation",
        "function_signature",
        "implements_clause",
        "import_alias",
        "import_statement",
        "index_signature",
        "interface_declaration",
        "method_signature",
        "type_alias_declaration",
        "type_annotation",
        "type_arguments",
        "type_parameters",
        "type_predicate_annotation",
    }
)
_LOADERS = re.compile(r"(?:require|import|require\.resolve|import\.meta\.resolve)\s*\(")
_IMPORT = re.compile(r"import\s+[\w{*\"']|export\s+type\b")
_MAIN = re.compile(r"\((?:require\.main\s*[=!]==?\s*module|import\.meta\.main)\)")
# Deleting one of these could only crash.
_NEEDED = re.compile(
    rf"super\s*\(|(?:module\.)?exports(?:\.[\w$]+)?\s*=|(?:await\s+)?{_LOADERS.pattern}[^()]*\);?$"
)
_EFFECTS = re.compile(r"(?:call|await|yield|update|unary|(?:augmented_)?assignment)_expression")
_DEFINITIONS = re.compile(r".*(?:function|class)_declaration|method_definition|variable_declarator")


def _is_off_limits(place: Place) -> bool:
    kind, parent = place.type, place.parent
    if kind in _NEVER:
        return True
    if kind == "ERROR":
        at_top = parent is not None and parent.type == "program"
        return at_top and place.starts_with(_IMPORT) and "\n" not in place.text
    if kind == "export_statement":
        assigns = any(child.type == "=" for child in place.children)
        return not (place.field("declaration") or place.field("value") or assigns)
    if kind == "call_expression" and place.starts_with(_LOADERS):
        return (callee := place.field("function")) is not None and "(" not in callee.text
    if kind == "parenthesized_expression" and place.starts_with(_MAIN):
        return True
    if parent and parent.type in _CASTS:
        return place.start > parent.start
    if kind in ("string", "number"):  # a name in quotes is no value
        return any(map(place.is_field, ("key", "name", "property")))
    return False


def _binary(place: Place) -> Iterator[Edit]:
    left, sign, right = place.children
    if sign.type in ("in", "instanceof"):
        yield place.edit("operator", f"!({place.text})")
    elif sign.type == "??":
        yield from _nullish(place)
    elif new := (_COMPARISONS | _ARITHMETIC | _LOGIC).get(sign.type):
        joins_text = sign.type == "+" and (left.type in _STRINGS or right.type in _STRINGS)
        extends_type = left.type in _CASTS and new in ("<", "<<", "&", "|")
        if not joins_text and not extends_type:
            yield sign.edit("operator", new)


def _nullish(place: Place) -> Iterator[Edit]:
    """`??` cannot stand beside `&&`, so all of a chain changes at once."""
    if place.parent and _is_nullish(place.parent):
        return
    signs, pending = [], [place]
    while pending:
        left, sign, right = pending.pop().children
        signs.append(sign.start)
        pending += filter(_is_nullish, (left, right))
    start, end = min(signs), max(signs) + 2
    changes = [((at - start, at - start + 2), "&&") for at in sorted(signs)]
    yield Edit("operator.nullish", start, end, spliced(place.source[start:end], changes))


def _is_nullish(place: Place) -> bool:
    return place.type == "binary_expression" and place.children[1].type == "??"


def _optional(place: Place) -> Iterator[Edit]:
    owner, sign, *_ = place.children
    if sign.text == "?." and owner.type != "number":
        yield sign.edit("operator.optional", "." if place.type == "member_expression" else "")


def _method(place: Place) -> Iterator[Edit]:
    if place.is_field("function"):
        yield from swap("method.swap", "property", _METHODS)(place)


def _number(place: Place) -> Iterator[Edit]:
    digits = place.text.replace("_", "").removesuffix("n")
    big = "n" if place.text.endswith("n") else ""
    if len(digits) > 100 or re.match(r"0\d", digits):  # the second may be octal
        return
    # Each keeps its form, since `.toFixed()` may follow `0x10` or `1.0` but not `17`.
    form = {"0x": hex, "0o": oct, "0b": bin}.get(digits[:2].lower(), str)
    value = int(digits, 0) if form is not str or digits.isdigit() else float(digits)
    if big or value < 2**53:  # past that, adding one changes nothing
        new = form(value + 1) if isinstance(value, int) else str(round(value + 1, 12))
        yield place.edit("number", new + big)


def _string(place: Place) -> Iterator[Edit]:
    """Not a directive such as "use strict", an attribute of markup, or a tagged template."""
    owner = place.parent.type if place.parent else ""
    if owner not in ("expression_statement", "jsx_attribute", "call_expression"):
        quote = place.text[0]
        yield place.edit("string.wrap", f"{quote}XX{place.text[1:-1]}XX{quote}")


def _pattern(place: Place) -> Iterator[Edit]:
    yield place.edit("string.wrap", f"XX{place.text}XX")


def _arrow(place: Place) -> Iterator[Edit]:
    body = place.field("body")
    if body and body.type != "statement_block":
        yield body.edit("lambda", "undefined")


def _condition(place: Place) -> Iterator[Edit]:
    if (condition := place.field("condition")) and not _is_off_limits(condition):
        yield from force("condition", "true", "false")(place)


def _delete(place: Place) -> Iterator[Edit]:
    """A semicolon stays in its place, and keeps the lines around it apart."""
    *_, last = parts = place.children
    if place.type == "expression_statement" and (
        not _EFFECTS.fullmatch(parts[0].type) or place.starts_with(_NEEDED)
    ):
        return
    if last.type == ";" and parts[-2].end < last.start:  # it opens the next line, as in `;[a] = b`
        yield Edit("statement.delete", place.start, parts[-2].end, "")
    else:
        yield Edit("statement.delete", place.start, last.end, ";")


def _scope_name(place: Place) -> str:
    name = place.field("name") if _DEFINITIONS.fullmatch(place.type) else None
    return name.text if name and not name.type.endswith("_pattern") else ""


JAVASCRIPT = Language(
    grammars={
        **dict.fromkeys((".js", ".mjs", ".cjs", ".jsx"), tree_sitter_javascript.language),
        **dict.fromkeys((".ts", ".mts", ".cts"), tree_sitter_typescript.language_typescript),
        ".tsx": tree_sitter_typescript.language_tsx,
    },
    without_logic=re.compile(r"\.d\.[cm]?ts$"),
    operators={
        "binary_expression": [_binary],
        "unary_expression": [swap("operator.unary", "operator", _UNARY)],
        "update_expression": [swap("operator", "operator", both_ways("++ --"))],
        "augmented_assignment_expression": [
            swap("operator", "operator", _AUGMENTED),
            swap("assignment.augmented", "operator", dict.fromkeys(_AUGMENTED, "=")),
        ],
        "member_expression": [_optional, _method],
        "subscript_expression": [_optional],
        "call_expression": [_optional],
        "number": [_number],
        "true": [swap("name", None, {"true": "false"})],
        "false": [swap("name", None, {"false": "true"})],
        "string": [_string],
        "template_string": [_string],
        "regex_pattern": [_pattern],
        "arrow_function": [_arrow],
        "if_statement": [_condition],
        "ternary_expression": [force("condition", "true", "false")],
        "while_statement": [force("condition", "false")],
        "do_statement": [force("condition", "false")],
        "for_statement": [force("condition", "false")],
        "expression_statement": [_delete],
        "return_statement": [_delete],
        "throw_statement": [_delete],
        "break_statement": [_delete],
        "continue_statement": [_delete],
    },
    is_off_limits=_is_off_limits,
    blocks=frozenset({"program", "statement_block", "class_body"}),
    texts=frozenset({*_STRINGS, "string_fragment"}),
    scope_name=_scope_name,
)
