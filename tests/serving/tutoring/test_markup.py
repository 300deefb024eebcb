"""An item's LaTeX and HTML are shown and searched as its reader sees them."""

import html
import re

import pytest

from tutortrace.serving.tutoring.markup import search_words, searchable, to_html

FRACTION = "<mfrac><mrow><mn>1</mn></mrow><mrow><mn>12</mn></mrow></mfrac>"


def words(markup):
    return html.unescape(re.sub("<[^>]*>", "", markup))


@pytest.mark.parametrize("delimited", ["$${}$$", "${}$", r"\({}\)", r"\[{}\]"])
def test_a_formula_is_rendered_beside_prices(delimited):
    markup = to_html("Of $5, take " + delimited.format(r"\frac{1}{12}") + ", and add $7.")
    assert FRACTION in markup
    assert words(markup) == "Of $5, take 112, and add $7."


@pytest.mark.parametrize(
    "text",
    [
        "$5 and $7",
        "From $5-$7, or 5$/kg and 7$/kg",
        "Tom has $5. What is left ($)?",
        "=SUM($A$1:$B2) and $a+$b",
        "x < 3 and y > 2",
        "If a<b and c>d, is a<b>c a List<String>?",
        "AT&T, ?a=1&copy=2",
        "<script>alert(1)</script>",
        r"$$\frac{1}{2$$",
        r"$$\frac{1}$$",
        r"$$x^$$ and $$\left(x$$",
        r"$$\nosuchcommand{x} < 1$$",
        r"$$\def\a{\a\a}\a$$",
        "$$" + "{" * 900 + "}" * 900 + "$$",
    ],
    ids=lambda text: text[:30],
)
def test_what_is_no_sound_markup_stays_as_typed(text):
    assert to_html(text) == html.escape(text, quote=False)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (r"$$50% + \$3$$", "50%+$3"),
        ("$$14 ___ 6$$", "14___6"),
        (r"$0.\overline{27}$", "0.27"),
        (r"<p>\(x &lt; 3\)&nbsp;or $$y<b$$</p>", "x<3\xa0or y<b"),
        (r"$$\text{<i>a</i>}$$", "<i>a</i>"),
        ('See <img src="a.png" alt="a cone"> <img src=b.png>', "See [picture: a cone] [picture]"),
    ],
)
def test_nothing_of_a_text_is_dropped(text, shown):
    assert words(to_html(text)) == shown


def test_a_long_formula_may_wrap_but_not_within_a_fraction():
    parts = to_html(r"$$\frac{1000+2000+3000+4000}{5}=-2000$$").split("</math>")
    assert [*map(words, parts)] == ["1000+2000+3000+40005", "=\N{MINUS SIGN}2000", ""]


def test_simple_html_stays_without_its_addresses_and_styles():
    text = '<p style="color:red" onclick="f()">m<sup>2</sup> <a href="/x">here</a></p>'
    assert to_html(text) == "<p>m<sup>2</sup> here</p>"
    formula = to_html(r"$$\href{/x}{a} \style{background:url(/x)}{b} \class{loading}{c}$$")
    assert "<math" in formula and not re.search("/x|loading", formula)


@pytest.mark.parametrize(
    ("search", "text"),
    [
        ("1/12", r"Add $$\frac{1}{12}$$"),
        ("y=1/2", r"$y=\dfrac12$"),
        (r"\frac{1}{2}", "Add ½"),
        ("(x+1)/y^2", r"\(\frac{x+1}{y^{2}}\)"),
        ("4(x+3)", r"$$4\left(x+3\right)$$"),
        ("m²", "5 m<sup>2</sup>"),
        ("2π", r"$$2\pi$$"),
        (r"2\pi", "2π"),
        ("pi", r"$$2\pi$$"),
        ("<=", r"$$x \leq 3$$"),
        ("cafe", "Caf&eacute;"),
    ],
)
def test_a_search_finds_what_is_shown(search, text):
    assert all(word in searchable(text) for word in search_words(search))


@pytest.mark.parametrize(
    ("search", "text"),
    [("right", r"$$\left(x\right)$$"), ("21/3", r"$$2\frac{1}{3}$$"), ("span", "<span>a</span>")],
)
def test_a_search_finds_no_markup(search, text):
    assert search not in searchable(text)
