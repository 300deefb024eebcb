"""An item's text, with its LaTeX and simple HTML, as a page shows it and as a search reads it."""

import html
import re
import unicodedata
from xml.etree.ElementTree import Element, tostring

import nh3
from latex2mathml.converter import convert_to_element
from latex2mathml.symbols_parser import convert_symbol

from tutortrace.serving.model.features.ngrams import TAG, plain
from tutortrace.serving.store.search import fold

FORMULA_LENGTH = 2000  # characters; a longer one is shown as typed
FORMULA_DEPTH = 60  # elements; likewise
UNWRAPPED = 12  # characters of a formula, after which a line may end at an operator
NESTING = 4  # of the fractions and powers that a search reads

# A single $ opens a formula only before a sign, and closes it only after one, so prices stay text.
_FORMULA = r"""
    \$\$ (?P<dollars> (?:[^$\\] | \\. | \$(?!\$))+ ) \$\$
  | \\\( (?P<round> (?:[^\\] | \\[^()])+ ) \\\)
  | \\\[ (?P<square> (?:[^\\] | \\[^][])+ ) \\\]
  | (?<![0-9A-Za-z$]) \$ (?! \s | \d[\d.,]*\s+[A-Za-z]{2} )
    (?P<dollar> (?:[^$\\\n] | \\.)+ ) (?<![\s(]) \$ (?! (?!th\b)[0-9A-Za-z$] )
"""
_ENTITY = re.compile(r"&#?\w{1,32};")
_TOKEN = re.compile(
    rf"(?x:{_FORMULA})|(?P<tag>{TAG.pattern})|(?P<entity>{_ENTITY.pattern})|\\\$|[<&]", re.I | re.S
)
_ALT = re.compile(r"""\balt=(?:"([^"]+)"|'([^']+)')""", re.I)
_NEEDS_NO_END = {"br", "hr", "img", "li", "p", "td", "th", "tr"}
_MACRO = re.compile(r"\\(?:def|(?:re)?new(?:command|environment))")  # may expand without bound
_OPERATORS = {*"=+<>≤≥\N{MINUS SIGN}"}
_ARGUMENTS = dict.fromkeys(["mfrac", "mroot", "msub", "msup", "mover", "munder"], 2)
_ARGUMENTS |= dict.fromkeys(["msubsup", "munderover"], 3)

# No element here loads anything, and no attribute holds an address or a style.
_HTML = "b blockquote br code div em hr i li mark ol p pre s strong sub sup table tbody td th "
_HTML += "thead tr u ul"
_MATHML = "math menclose mi mn mo mpadded mphantom mrow mspace msqrt mstyle mtable mtd mtext mtr"
_LAYOUT = "accent columnalign display displaystyle fence form linethickness mathvariant "
_LAYOUT += "movablelimits notation stretchy width"
_CLEANER = nh3.Cleaner(
    tags={*_HTML.split(), *_MATHML.split(), *_ARGUMENTS},
    attributes={
        "*": set(),
        "ol": {"start", "type"},
        **{tag: {"colspan", "rowspan"} for tag in ("td", "th")},
        **{tag: set(_LAYOUT.split()) for tag in (*_MATHML.split(), *_ARGUMENTS)},
    },
)


def to_html(text: str) -> str:
    """Returns HTML and MathML that run and load nothing. What is not markup stays as typed."""
    tags = [(tag[1].lower(), tag[0][1] == "/") for tag in TAG.finditer(text)]
    elements = _NEEDS_NO_END | {name for name, is_end in tags if is_end}  # a<b>c has none

    def rendered(token: re.Match[str]) -> str:
        match token.lastgroup:
            case "entity":
                return token[0]
            case "tag":
                return _tag(token[0], elements)
            case None:
                return html.escape(token[0][-1])
            case delimiter:
                formula = _mathml(token[delimiter], "block" if delimiter == "square" else "inline")
                return formula or html.escape(token[0])

    return _CLEANER.clean(_TOKEN.sub(rendered, text))


def _tag(tag: str, elements: set[str]) -> str:
    name = re.split(r"[\s/>]", tag.lstrip("</"))[0].lower()
    if name not in elements:
        return html.escape(tag)
    if name == "img":
        alt = _ALT.search(tag)
        return f"[picture: {alt[1] or alt[2]}]" if alt else "[picture]"
    return "<p>" if re.match(r"<h\d", tag, re.I) else tag


def _mathml(latex: str, display: str) -> str | None:
    """Returns None for a broken formula, of which the converter would often show only a part."""
    unescaped = re.sub(r"\\.", "", latex)
    is_balanced = unescaped.count("{") == unescaped.count("}")
    if len(latex) > FORMULA_LENGTH or not is_balanced or _MACRO.search(latex):
        return None
    # An editor puts in line breaks and entities.
    latex = _ENTITY.sub(lambda entity: html.unescape(entity[0]), re.sub(r"<br\s*/?>", " ", latex))
    # An author's % is no comment, and ___ is a blank to fill.
    latex = re.sub(r"(?<!\\)(?:%|__+)", lambda signs: re.sub("(.)", r"\\\1", signs[0]), latex)
    try:
        math = convert_to_element(latex, display=display)
    except Exception:  # its errors share no base class
        return None
    if not _is_sound(math):
        return None
    for node in math.iter():
        node.text = re.sub(r"\\([%$&#_])", r"\1", html.unescape(node.text or ""))
    for node in math.findall(".//mover[mo='\N{HORIZONTAL BAR}']"):  # fonts do not stretch this bar
        node.tag, node.attrib, node[1:] = "menclose", {"notation": "top"}, []
    parts = _wrapped(math) if display == "inline" else [math]
    return "".join(tostring(part, "unicode", short_empty_elements=False) for part in parts)


def _wrapped(math: Element) -> list[Element]:
    """Splits a long formula before its outermost operators, since browsers wrap none."""
    parts = [Element("math")]
    for node in math[0]:
        is_operator = node.tag == "mo" and node.text in _OPERATORS
        is_due = is_operator and len("".join(parts[-1].itertext())) >= UNWRAPPED
        # After any other operator, this one is a number's sign.
        if is_due and (parts[-1][-1].tag != "mo" or parts[-1][-1].text == ")"):
            node.set("form", "infix")
            parts.append(Element("math"))
        parts[-1].append(node)
    return parts


def _is_sound(node: Element, depth: int = 0) -> bool:
    is_unknown_command = re.match(r"\\[A-Za-z]", node.text or "")
    is_incomplete = len(node) != _ARGUMENTS.get(node.tag, len(node))
    if is_unknown_command or is_incomplete or depth > FORMULA_DEPTH:
        return False
    return all(_is_sound(child, depth + 1) for child in node)


_MARKED = re.compile(r"[\\<&$^_]|[^\x00-\x7f]")
_SUPERSCRIPT = re.compile("[⁰¹²³⁴-⁹⁻]+")
_SILENT = re.compile(r"\\(?:left|right|displaystyle)(?![a-z])|\\[,;!]|\\(?=[%$&{}])")
_FRACTION = re.compile(r"\\[cdt]?frac ?(\{[^{}]*\}|\d) ?(\{[^{}]*\}|\d)")
_ARGUMENT = re.compile(r"(?:([\^_]|\\sqrt)|\\(?:text|math|operatorname)[a-z]*)\{([^{}]*)\}")
_COMMAND = re.compile(r"\\[a-z]+")
_SPELLINGS = {"\N{FRACTION SLASH}": "/", "\N{MINUS SIGN}": "-", "≤": "<=", "≥": ">="}
_SIGN = re.compile("|".join(_SPELLINGS))


def searchable(text: str) -> str:
    r"""Returns the text as one would type it, without case or accents: `\frac{1}{12}` is `1/12`."""
    return " ".join(_typed_forms(text))


def search_words(search: str) -> set[str]:
    """Returns what `searchable` of a text must contain. Mere markup is looked for as it is."""
    return set(_typed_forms(search)[-1].split() or fold(search).split())


def _typed_forms(text: str) -> list[str]:
    r"""Returns the text with symbols such as `\pi` by name, and if that differs, as signs."""
    if not _MARKED.search(text):
        return [text.lower()]
    text = _SUPERSCRIPT.sub(lambda power: "^" + unicodedata.normalize("NFKC", power[0]), text)
    text = _SILENT.sub("", plain(text))
    for _ in range(NESTING if "{" in text or "frac" in text else 0):
        text = _FRACTION.sub(_quotient, _ARGUMENT.sub(r"\1\2", text))
    forms = dict.fromkeys([text, _COMMAND.sub(_sign, text)])
    return [_SIGN.sub(lambda sign: _SPELLINGS[sign[0]], fold(form)) for form in forms]


def _quotient(fraction: re.Match[str]) -> str:
    terms = (term.strip("{}") for term in fraction.groups())
    is_mixed = fraction.string[fraction.start() - 1 : fraction.start()].isdigit()
    return " " * is_mixed + "/".join(f"({t})" if re.search(r".[+-]", t) else t for t in terms)


def _sign(command: re.Match[str]) -> str:
    code = convert_symbol(command[0])
    return chr(int(code, 16)) if code else command[0]
