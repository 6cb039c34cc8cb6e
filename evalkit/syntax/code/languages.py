"""The words with which common programming languages define and direct things."""

import re

MARKDOWN_SUFFIXES = (".md", ".markdown", ".mdx")
DOCUMENT_SUFFIXES = (*MARKDOWN_SUFFIXES, ".rst", ".txt", ".adoc")
PYTHON_SUFFIXES = (".py", ".pyi", ".pyw")
SCRIPT_SUFFIXES = (".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".mts", ".cts")

_MODIFIERS = (
    "abstract|async|declare|default|export|extern|final|internal|open|private|protected|"
    r"public|pub(?:\([\w ]+\))?|sealed|static|unsafe"
)
_DEFINERS = (
    r"def|defp|class|function\*?|const(?: fn| enum)?|fn|fun|func|let(?: mut)?|var|val|"
    "interface|type|struct|enum|trait"
)
# What may follow the name keeps prose, such as "type of request", from passing for a definition.
DEFINITION = re.compile(
    rf"(?:(?:{_MODIFIERS})\s+)*(?:{_DEFINERS})\s+(?:\([^()]*\)\s*)?(?P<name>[\w$]+)"
    r"(?=\s*(?:$|[^\w\s])|\s+(?:extends|implements|struct|interface|func)\b)"
)
# In a string, "type mismatch" is a message.
MAY_BE_PROSE = re.compile(r"(?:type|let|interface|fun|trait) [a-z]+")

VALUES = frozenset({"true", "True", "false", "False", "nil", "None", "null", "self", "this"})
KEYWORDS = frozenset(
    re.findall(
        r"\w+",
        """
        abstract and as assert async await boolean break case catch chan class const constexpr
        constructor continue debugger declare def default defer del delete do elif else end enum
        except export extends extern fallthrough false False final finally fn for foreach from fun
        func function global go goto if impl implements import in instanceof interface internal is
        lambda let loop match mod module mut namespace new nil None nonlocal not null operator or
        override package pass private protected pub public raise range readonly register return
        satisfies sealed select self sizeof static struct super switch synchronized template this
        throw throws trait transient true True try type typedef typename typeof undefined unless
        unsafe unsigned use using val var virtual void volatile when where while with yield
        """,
    )
)
