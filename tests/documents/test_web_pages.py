"""What a page's formatting says stays in its text, in HTML and in Markdown."""

import pytest

from corrie_pipelines.documents.extraction import Reading, extract


def texts(source, name="a.html"):
    page = f"<!doctype html>{source}" if name == "a.html" else source
    found = extract(page.encode(), name, Reading())
    assert found.warnings == ()
    return [block.text for block in found.blocks]


@pytest.mark.parametrize(
    ("source", "shown"),
    [
        ("10<sup>6</sup> cycles of H<sub>2</sub>O", "10⁶ cycles of H₂O"),
        ("10<sup><b>-3</b></sup> on the 1<sup>st</sup>", "10⁻³ on the 1st"),
        ("250<sup><a href=#n>1</a></sup>, 40<sup><a href=#m>[2]</a></sup>", "250¹, 40[2]"),
        ("250<a class=footnote-ref href=#n>1</a> or 40<a href=#m>2</a>", "250¹ or 40 2"),
        ("10<span style='vertical-align: super'>6</span>", "10⁶"),
        ("10<span style='position:relative;top:-3pt;font-size:7pt'>6</span>", "10⁶"),
        ("Room <span style='position:relative;top:-1px'>6</span>", "Room 6"),
        ("<style><!-- p span.c3{vertical-align:super} --></style><p>10<span class=c3>6", "10⁶"),
        ("<style>sup{vertical-align:baseline;display:inline-block}</style>10<sup>6</sup>", "10⁶"),
        ("<table><tr><td style='vertical-align:super'>10</table>", "10"),
    ],
)
def test_raised_and_lowered_digits_do_not_join_a_number(source, shown):
    assert texts(source) == [shown]


@pytest.mark.parametrize(
    "struck",
    [
        *(f"<{tag}><b>3</b>0</{tag}>" for tag in ("s", "del", "strike")),
        "<span style='TEXT-DECORATION: underline line-through'>30</span>",
        "<style>.old{text-decoration-line:line-through}</style><span class=old>30</span>",
        "<del><img alt=30>\f</del>",
    ],
)
def test_struck_text_is_left_out(struck):
    assert texts(f"<p>Due in {struck}<ins>45</ins> days") == ["Due in 45 days"]


def test_a_struck_cell_or_item_keeps_the_place_of_the_others():
    struck = "style=text-decoration:line-through"
    rows = f"<table><tr><td>a<td>b<td>c<tr><td>1<td {struck}>2<td>3<tr {struck}><td>4</table>"
    assert texts(f"{rows}<ol><li {struck}>Old<li>New</ol>") == ["a | b | c", "1 |  | 3", "2. New"]


@pytest.mark.parametrize(
    ("source", "shown"),
    [
        ("50 <span style='font-family:Symbol;mso-ascii-font-family:Arial'>m</span>g", "50 µg"),
        ("<font face=Symbol><b>&#61485;</b></font>20 <font face=symbol>W</font>", "−20 Ω"),
        ("<style>.T1{font:12pt 'Symbol',serif}</style><span class=T1>£</span>2", "≤2"),
        ("<span style='font-family:Symbol'>·<span style='font:7pt Times'> m</span></span>", "• m"),
        ("<span style='mso-bidi-font-family:Symbol'>m</span>", "m"),
        ("<span style='font-family:\"Segoe UI Symbol\",Symbol'>m</span>", "m"),
    ],
)
def test_the_symbol_font_gives_the_signs_that_it_draws(source, shown):
    assert texts(source) == [shown]


@pytest.mark.parametrize(
    ("source", "shown"),
    [
        ("<ol start=4><li>a<li value=9>b<li hidden>x<li>c</ol>", ["4. a", "9. b", "10. c"]),
        ("<ol reversed><li>a<li>b</ol><ol start=-1><li>c</ol>", ["2. a", "1. b", "-1. c"]),
        ("<ol type=A start=26><li>a<li>b</ol>", ["Z. a", "AA. b"]),
        ("<ol style='list-style:lower-roman inside' start=14><li>a</ol>", ["xiv. a"]),
        ("<ol><li>a<ol type=a><li>b</ol></li><li>c</ol>", ["1. a", "  a. b", "2. c"]),
        ("<ol><li>a</li><ol><li>b</li></ol><li>c</li></ol>", ["1. a", "  1. b", "2. c"]),
        ("<ol><li><ol type=a><li>b<li>c</ol></li></ol>", ["1. a. b", "  b. c"]),
        ("<ol><div><li>a</li></div><div><li>b</li></div></ol>", ["1. a", "2. b"]),
        ("<ol><li><h3>Close</h3><p>Slowly</ol>", ["1. Close", "  Slowly"]),
        ("<table><tr><td>Steps<td><ol><li>a<li>b</ol></table>", ["Steps | 1. a 2. b"]),
    ],
)
def test_list_items_have_the_numbers_that_a_browser_shows(source, shown):
    assert texts(source) == shown


@pytest.mark.parametrize(
    ("source", "shown"),
    [
        ("Name:<input value='Ada L'>Age:<input type=number value=36>", "Name: Ada L Age: 36"),
        ("Risk: <select><option>Low<option selected>Severe</select>.", "Risk: Severe."),
        ("<select multiple><option selected>A<option>B<option selected>C</select>", "A, C"),
        ("<input type=checkbox checked>Insured <input type=radio>Rented", "[x] Insured [ ] Rented"),
        ("Notes<textarea>Leaks\nat night</textarea>", "Notes Leaks\nat night"),
        ("PIN <input type=password value=1><input type=HIDDEN value=2>", "PIN"),
        ("<table><tr><td>Risk<td><input value=Severe></table>", "Risk | Severe"),
    ],
)
def test_a_form_gives_its_answers(source, shown):
    assert texts(source) == [shown]


@pytest.mark.parametrize(
    "ruby",
    [
        "<ruby>図書館<rp>(</rp><rt>としょかん</rt><rp>)</rp></ruby>",
        "<ruby><rb>図<rt>と<rb>書<rt>しょ<rb>館<rt>かん</ruby>",
    ],
)
def test_words_under_ruby_stay_whole(ruby):
    assert texts(f"明日は{ruby}が休みです") == ["明日は図書館が休みです"]


@pytest.mark.parametrize(
    ("source", "shown"),
    [
        ("<span style=display:block>Boxes: 2</span>15 kg", "Boxes: 2\n15 kg"),
        ("<style>.a>*{display:inline-block}</style><p class=a>(<b>2</b><b>15</b>)", "(2 15)"),
        ("<p style=display:flex><span>2</span><span>15</span>", "2 15"),
        ("<span style=margin-right:.5em>2</span>15<button>3</button>", "2 15 3"),
        ("<span style=float:left>T</span>he <b>2</b><span style=margin-left:0>15", "The 215"),
        ("<pre><b style=display:block>a\n</b><b style=display:block> b</b>c</pre>", "a\n b\nc"),
    ],
)
def test_words_are_apart_where_a_browser_sets_them_apart(source, shown):
    assert texts(source) == [shown]


@pytest.mark.parametrize(
    ("formula", "shown"),
    [
        ("<msup><mn>10</mn><mrow><mo>-</mo><mn>3</mn></mrow></msup>", "10⁻³"),
        (
            "<mn>2</mn><mfrac><mn>1</mn><mrow><mi>a</mi><mo>+</mo><mn>4</mn></mrow></mfrac>",
            "2 1/(a + 4)",
        ),
        ("<msqrt><msubsup><mi>x</mi><mi>i</mi><mn>2</mn></msubsup></msqrt>", "√(x_i²)"),
        ("<mroot><mn>8</mn><mn>3</mn></mroot>", "8^(1/3)"),
        ("<mmultiscripts><mi>C</mi><mprescripts/><none/><mn>14</mn></mmultiscripts>", "¹⁴C"),
        ("<semantics><mi>x</mi><annotation>\\chi</annotation></semantics>", "x"),
    ],
)
def test_a_formula_is_written_once_and_on_one_line(formula, shown):
    katex = f"<span><span><math>{formula}</math></span><span aria-hidden=true>103</span></span>"
    assert texts(f"So {katex}.") == [f"So {shown}."]


@pytest.mark.parametrize(
    ("source", "shown"),
    [
        ("Due in ~~30~~45 days, or ~5 weeks", "Due in 45 days, or ~5 weeks"),
        ("`~~a~~` is 10<sup>6</sup> <del>30</del>", "~~a~~ is 10⁶"),
        ("Start with <s> and go on.", "Start with <s> and go on."),
        ("It costs 250[^1].\n\n[^1]: Net.", "It costs 250[^1]."),
        ("It costs 250[1].\n\n[1]: https://example.test", "It costs 250 1."),
    ],
)
def test_markdown_keeps_the_same_meanings(source, shown):
    assert texts(source, "a.md")[0] == shown


@pytest.mark.parametrize(
    "item", ["-\u202fTwo", "\xa0-\tTwo", "\x1b[K\x1b[38:5:2m- Two\x1b(B\x1b[m", "-\u3000Two"]
)
def test_an_odd_space_or_a_colour_code_does_not_join_two_items(item):
    assert texts(f"- One\n{item}\n", "a.md") == ["- One", "- Two"]


@pytest.mark.parametrize("date", ["24-03-25", "25/03/24 10:00", "24.3.25", "240325"])
def test_a_date_whose_year_could_be_at_either_end_is_not_guessed_at(date):
    found = extract(f"---\ndate: {date}\n---\nText.".encode(), "a.md", Reading())
    assert found.date is None and date in found.warnings[0]


def test_a_style_sheet_does_not_cost_a_deep_or_long_page_its_text():
    sheet = "<style>p b{display:block} h1 ~ b{display:block} b:odd(){top:0}</style>"
    assert texts(sheet + "<font><div>" * 900 + "<i></i>" * 2000 + "<b>End") == ["End"]


def test_a_comment_in_a_page_from_word_is_marked_as_one():
    found = extract(b"<html><p>500 euros<p class=MsoCommentText>Now <b>650", "", Reading())
    assert [block.text for block in found.blocks] == ["500 euros", "[Comment: Now 650]"]
    assert found.has_hidden_text


def test_menus_of_a_page_from_before_html5_are_left_out_and_its_content_is_not():
    links = "<a href=a>Privacy policy</a> <a href=b>People finder</a>"
    frame = f"<div id=Sidebar>{links}</div><ul class=top-menu><li>{links}</ul>"
    content = f"<div class=header><h1>Leave</h1>{links}</div><div id=footer>Ask Ada first.</div>"
    assert texts(frame + content) == ["Leave", "Privacy policy People finder", "Ask Ada first."]
