"""Makes the mutants of JavaScript and TypeScript, by walking their syntax trees."""

import re
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path

import tree_sitter_javascript
import tree_sitter_typescript
from msgspec import structs

from evalkit.proof.mutants.edits import Edit
from evalkit.proof.mutants.language import Language, TreeNode, both_ways, force, swap
from evalkit.proof.mutants.prompts import exempt_lines
from evalkit.syntax.text_files import Lines, spliced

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
_NEGATIONS = both_ways("< >=", "> <=")
_FURTHER_METHODS = both_ways(
    "toLocaleLowerCase toLocaleUpperCase",
    *(f"set{zone}Hours set{zone}Minutes" for zone in ("", "UTC")),
    *(f"set{zone}Seconds set{zone}Milliseconds" for zone in ("", "UTC")),
    *(f"set{zone}FullYear set{zone}Month" for zone in ("", "UTC")),
    "setDate setTime",
)
_REMOVABLE = re.compile(r"charAt|filter|reverse|slice|sort|substr|substring|trim")
_PATTERN_PART = re.compile(
    r"\\[pPu]\{[^}]*\}|\\.|\[(?:\\.|[^\]\\])*\]|\(\?<?[=!]?|(?:[*+?]|\{\d+,?\d*\})\??|[$^]"
)
_OPPOSITE_PARTS = both_ways(r"\d \D", r"\s \S", r"\w \W", r"\p \P", "(?= (?!", "(?<= (?<!")
_STRINGS = ("string", "template_string")
_LOOPS = ("while_statement", "do_statement", "for_statement")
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
_JOINED_TOKENS = re.compile(r"[\w$]{2}|[-+*/%<>=&|^]{2}|<!")
_ANCHOR_REACH = 200  # a minified file is one line


def _is_off_limits(place: TreeNode) -> bool:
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


def _binary(place: TreeNode) -> Iterator[Edit]:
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


def _nullish(place: TreeNode) -> Iterator[Edit]:
    """Turns every `??` of a chain into `&&` at once, since the two cannot stand side by side."""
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


def _is_nullish(place: TreeNode) -> bool:
    return place.type == "binary_expression" and place.children[1].type == "??"


def _optional(place: TreeNode) -> Iterator[Edit]:
    owner, sign, *_ = place.children
    if sign.text == "?." and owner.type != "number":
        yield sign.edit("operator.optional", "." if place.type == "member_expression" else "")


def _method(place: TreeNode) -> Iterator[Edit]:
    if place.is_field("function"):
        yield from swap("method.swap", "property", _METHODS)(place)


def _number(place: TreeNode) -> Iterator[Edit]:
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


def _string(place: TreeNode) -> Iterator[Edit]:
    """Changes a string, unless it is a directive, a markup attribute or a tagged template."""
    owner = place.parent.type if place.parent else ""
    if owner not in ("expression_statement", "jsx_attribute", "call_expression"):
        quote = place.text[0]
        yield place.edit("string.wrap", f"{quote}XX{place.text[1:-1]}XX{quote}")


def _pattern(place: TreeNode) -> Iterator[Edit]:
    yield place.edit("string.wrap", f"XX{place.text}XX")


def _arrow(place: TreeNode) -> Iterator[Edit]:
    body = place.field("body")
    if body and body.type != "statement_block":
        yield body.edit("lambda", "undefined")


def _condition(place: TreeNode) -> Iterator[Edit]:
    if (condition := place.field("condition")) and not _is_off_limits(condition):
        yield from force("condition", "true", "false")(place)


def _delete(place: TreeNode) -> Iterator[Edit]:
    """Deletes a statement, and leaves a semicolon to keep the lines around it apart."""
    *_, last = parts = place.children
    if place.type == "expression_statement" and (
        not _EFFECTS.fullmatch(parts[0].type) or place.starts_with(_NEEDED)
    ):
        return
    if last.type == ";" and parts[-2].end < last.start:  # it opens the next line, as in `;[a] = b`
        yield Edit("statement.delete", place.start, parts[-2].end, "")
    else:
        yield Edit("statement.delete", place.start, last.end, ";")


def _force_part(place: TreeNode) -> Iterator[Edit]:
    """Forces a comparison or a logical expression, unless that only forces the one around it."""
    if place.children[1].type not in _COMPARISONS | _LOGIC:
        return
    outer = place.parent
    while outer and outer.type == "parenthesized_expression":
        outer = outer.parent
    sign = outer.children[1].type if outer and outer.type == "binary_expression" else ""
    is_loop = outer is not None and outer.type in _LOOPS
    if sign != "||" and not is_loop:
        yield place.edit("condition.part", "true")
    if sign != "&&":
        yield place.edit("condition.part", "false")


def _empty(place: TreeNode) -> Iterator[Edit]:
    """Empties a block, an object or an array, or fills an empty array."""
    text = place.text
    if place.node.has_error or (place.parent and place.parent.starts_with(_NEEDED)):
        return
    if len(place.children) > 2:
        yield place.edit(f"{place.type.removeprefix('statement_')}.empty", text[0] + text[-1])
    elif place.type == "array":
        yield place.edit("array.fill", '["XX"]')


def _empty_string(place: TreeNode) -> Iterator[Edit]:
    if any(_string(place)):
        yield place.edit("string.empty", place.text[0] * 2)


def _empty_case(place: TreeNode) -> Iterator[Edit]:
    colon = next(child for child in place.children if child.type == ":")
    if not place.node.has_error:
        yield Edit("block.empty", colon.end, place.end, "")


def _remove_method(place: TreeNode) -> Iterator[Edit]:
    if (callee := place.field("function")) and callee.type == "member_expression":
        owner, *_, name = callee.children
        if _REMOVABLE.fullmatch(name.text) and owner.type != "super":
            yield Edit("method.remove", owner.end, place.end, "")


def _further_method(place: TreeNode) -> Iterator[Edit]:
    if place.is_field("function"):
        yield from swap("method.other", "property", _FURTHER_METHODS)(place)


def _pattern_parts(place: TreeNode) -> Iterator[Edit]:
    """Drops each anchor and quantifier of a pattern, and negates each class and lookaround."""
    for found in _PATTERN_PART.finditer(place.text):
        old = new = found[0]
        if old[0] == "[":
            new = "[" + old[2:] if old[1] == "^" else "[^" + old[1:]
        elif old[0] in "\\(":
            head = old[:2] if old[0] == "\\" else old
            new = _OPPOSITE_PARTS.get(head, head) + old[len(head) :]
        elif old != place.text:  # `//` would start a comment
            new = ""
        yield Edit("pattern", *found.span(), new).moved(place.start)


def _scope_name(place: TreeNode) -> str:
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
    further_operators={
        "binary_expression": [_force_part, swap("operator.negate", "operator", _NEGATIONS)],
        **dict.fromkeys(("statement_block", "object", "array"), (_empty,)),
        **dict.fromkeys(_STRINGS, (_empty_string,)),
        **dict.fromkeys(("switch_case", "switch_default"), (_empty_case,)),
        "call_expression": [_remove_method],
        "member_expression": [_further_method],
        "regex_pattern": [_pattern_parts],
    },
    is_off_limits=_is_off_limits,
    blocks=frozenset({"program", "statement_block", "class_body"}),
    texts=frozenset({*_STRINGS, "string_fragment"}),
    scope_name=_scope_name,
)


_LANGUAGES = {suffix: language for language in [JAVASCRIPT] for suffix in language.grammars}


class SyntaxTree:
    """One parsed file.

    A grammar lags behind its language, so a statement that it cannot read is only left alone.
    """

    def __init__(self, file: Path, source: str) -> None:
        suffix = file.suffix.lower()
        self._language = _LANGUAGES[suffix]
        if self._language.without_logic.search(file.name):
            source = ""
        self._file, self._source, self._lines = file, source, Lines(source)
        self._root = TreeNode.parsed(source, self._language.grammars[suffix]())

    @staticmethod
    def reads(file: Path) -> bool:
        return file.suffix.lower() in _LANGUAGES

    def edits(self, prompts: Sequence[Edit]) -> Iterator[Edit]:
        """Yields those of `prompts` that leave the file parsing, and then the edits of its code."""
        yield from filter(self._parses, prompts)
        exempt = exempt_lines(self._source)
        prose = {edit.start for edit in prompts}
        tables = self._language.operators, self._language.further_operators
        for table, (place, scope) in product(tables, self._walk()):
            for operator in table.get(place.type, ()):
                for edit in operator(place):
                    span = range(edit.start, edit.end)
                    if edit.operator.startswith("string.") and not prose.isdisjoint(span):
                        continue
                    if exempt.isdisjoint(self._lines.spanned(edit.start, edit.end)):
                        yield self._finished(edit, scope)

    def unread_lines(self) -> list[int]:
        """Returns the first line of each statement that could not be parsed."""
        found, pending = set(), [self._root]
        while pending:
            place = pending.pop()
            if not place.node.has_error or self._language.is_off_limits(place):
                continue
            if self._is_unread(place):
                found.add(self._lines.at(place.start))
            else:
                pending += place.children
        return sorted(found)

    def _parses(self, edit: Edit) -> bool:
        """Says whether a prompt's edit keeps the file parsing.

        The lexer that found it may have mistaken markup for a string.
        """
        around = self._root.around(edit.start, edit.end)
        if not self._source or around in self._language.texts:
            return True
        changed = SyntaxTree(self._file, edit.applied_within(self._source, 0, len(self._source)))
        return len(changed.unread_lines()) <= len(self.unread_lines())

    def _walk(self) -> Iterator[tuple[TreeNode, str]]:
        pending = [(self._root, "")]
        while pending:
            place, scope = pending.pop()
            if self._language.is_off_limits(place) or self._is_unread(place):
                continue
            yield place, scope
            if name := self._language.scope_name(place):
                scope = f"{scope}.{name}"
            pending += ((child, scope) for child in reversed(place.children))

    def _is_unread(self, place: TreeNode) -> bool:
        """Says whether a statement has a syntax error outside the blocks and types in it."""
        language = self._language
        if not place.node.has_error or (place.parent and place.parent.type not in language.blocks):
            return False
        pending = [place]
        while pending:
            inner = pending.pop()
            if inner.node.is_error or inner.node.is_missing:
                return True
            if inner.type not in language.blocks and not language.is_off_limits(inner):
                pending += (child for child in inner.children if child.node.has_error)
        return False

    def _finished(self, edit: Edit, scope: str) -> Edit:
        source, new = self._source, edit.replacement
        # `a+-b` must not become `a--b`, nor `return(a)?b:c` start with `returntrue`.
        if _JOINED_TOKENS.match(source[edit.start - 1 : edit.start] + new[:1]):
            new = " " + new
        if _JOINED_TOKENS.match(new[-1:] + source[edit.end : edit.end + 1]):
            new += " "
        first, last = self._lines.bounds(edit.start)
        before = source[max(first, edit.start - _ANCHOR_REACH) : edit.start]
        after = source[edit.start : min(last or len(source), edit.start + _ANCHOR_REACH)]
        anchor = f"{scope} {before} \0 {after} \0 {new[:_ANCHOR_REACH]}"
        return structs.replace(edit, replacement=new, anchor=anchor)
