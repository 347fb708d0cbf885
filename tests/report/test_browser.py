import shutil
from xml.etree import ElementTree

import pytest
from compatibility.store import FOLDERS
from helpers import reversal_pairs
from report.copier import HISTORY, HOSTILE, Copier, explain_copier, words

import seqlens
from seqlens.auditing.suspects import Reason, Suspect
from seqlens.core.examples import Example
from seqlens.data.readers import Columns
from seqlens.report.audit_data import AuditData
from seqlens.report.format import percent, signed
from seqlens.workflows.audit import Audit
from seqlens.workflows.explain.measure import ExplainOptions

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
TEXTS = [Example("hello"), Example("go on"), *map(Example, HOSTILE), Example("long " * 103), Example("a" * 601)]

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="no chromium on PATH")


@pytest.fixture(scope="module")
def explanation():
    examples = [*words(60), *(Example(text[:10], text) for text in HOSTILE[:-1])]
    plan = ExplainOptions(held_out=40, decoded_again=40, page_bytes=6_000_000)
    return explain_copier(Copier(), examples, texts=TEXTS, plan=plan, history=HISTORY, title=HOSTILE[1])


@pytest.fixture(scope="module")
def offline():
    playwright = pytest.importorskip("playwright.sync_api")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=CHROMIUM)
        yield browser.new_context(offline=True)
        browser.close()


@pytest.fixture(scope="module")
def report(explanation, tmp_path_factory):
    return explanation.save(tmp_path_factory.mktemp("report"))


@pytest.fixture
def page(offline, report):
    """Whatever a test does, the page must ask for nothing, report no error and run none of the data."""
    problems, requests, page = [], [], offline.new_page()
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(report.as_uri())
    yield page
    assert page.evaluate("window.hacked") is None
    assert problems == [] and requests == [report.as_uri()]
    page.close()


def example_map(page):
    return page.locator("#example-map:not([aria-busy])")


def first_cell(page):
    example_map(page).locator(".map-cells").hover(position={"x": 5, "y": 5})
    return page.locator("#example-map .readout").inner_text()


def columns(page):
    example_map(page).wait_for()
    return page.locator("#example-map .map-columns bdi").all_text_contents()


def test_a_click_on_the_map_opens_a_head(page):
    assert page.locator("h1").inner_text() == HOSTILE[1]
    assert page.locator("#cover text").all_text_contents()[:5] == list("hello")
    assert page.locator("#head-name").inner_text() == "Cross layer 0, head 0"
    assert "Loss without it" in page.locator("#head-ablations").inner_text()
    page.locator(".head-cell").nth(1).click()
    assert page.locator("#head-label").inner_text() == "lexical"
    assert int(page.locator("#head-lead li.tokens b").inner_text().strip(">%")) > 50
    assert page.locator("#word-pairs tr").count() == 9 and page.locator("#path-plot circle").count() > 10
    corrected = page.locator(".nine").inner_text()
    page.get_by_role("button", name="As in the paper").click()
    assert page.locator(".nine").inner_text() != corrected

    page.locator(".head-cell").nth(1).press("ArrowLeft")
    assert page.locator("#head-label").inner_text() == "positional"
    page.locator("#head-map").get_by_role("button", name="Tokens", exact=True).click()
    assert (
        page.locator(".head-cell").nth(1).evaluate("cell => parseFloat(cell.style.getPropertyValue('--strength'))") > 99
    )
    page.locator("#proof [data-head='cross.0.1']").click()
    assert page.locator("#head-label").inner_text() == "lexical"
    page.locator(".instance summary").first.click()
    assert page.locator(".instance mark:visible").count() > 0


def test_terms_can_be_switched_off_in_an_example(page):
    page.get_by_role("button", name="Token written").click()
    assert first_cell(page) == "h attends to h: 99%"
    page.locator("#terms [value=context]").click()
    assert first_cell(page) == "h attends to h: 99%"
    page.locator("#terms [value='temporal.temporal']").click()
    assert first_cell(page) == "h attends to h: 17%"
    page.locator("#terms [value=position]").click()
    assert first_cell(page) == "h attends to h: 99%"
    page.locator("#head-choice").select_option("cross")
    page.get_by_role("button", name="Token written").click()
    assert first_cell(page) == "h attends to h: 58%"


def test_tokens_merge_into_words_and_special_ones_can_be_hidden(page, tmp_path):
    page.locator(".example-choice").nth(1).click()
    assert columns(page) == [*"go␣on", "⟨end⟩"]
    page.get_by_role("button", name="Merge into words").click()
    page.get_by_role("button", name="Hide special tokens").click()
    assert columns(page) == ["go", "on"]
    with page.expect_download() as download:
        page.get_by_role("button", name="Save as SVG").click()
    texts = ElementTree.parse(download.value.path()).iter("{http://www.w3.org/2000/svg}text")
    assert [text.text for text in texts] == [*["go", "on"] * 2, "Cross layer 0, head 0", "Weight 0", "100%"]


def test_a_saved_picture_names_the_terms_that_are_off(page):
    page.locator("#terms [value=tokens]").click()
    example_map(page).wait_for()
    with page.expect_download() as download:
        page.get_by_role("button", name="Save as SVG").click()
    assert "Terms off: temporal.input, input.temporal, input.input" in download.value.path().read_text()


def shown(page):
    example_map(page).wait_for()
    source = page.locator(".example-text:visible dd").first.inner_text()
    return page.input_value("#head-choice"), page.inner_text("#head-name"), source


def test_back_forward_and_a_shared_address_give_the_same_view(page, offline):
    first = shown(page)
    page.select_option("#head-choice", "1")
    page.locator(".example-choice").nth(1).click()
    last = shown(page)
    assert last == ("1", "Cross layer 0, head 1", "go on") and "head=cross.0.1&example=1" in page.url
    page.go_back()
    page.go_back()
    assert shown(page) == first
    page.go_forward()
    page.go_forward()
    assert shown(page) == last

    other = offline.new_page()
    other.goto(page.url)
    assert shown(other) == last and other.evaluate("document.activeElement.id") == "examples"
    other.goto("about:blank")
    other.go_back()
    assert shown(other) == last
    other.goto(page.url.replace("cross.0.1", "nonsense").replace("example=1", "example=99"))
    assert shown(other) == first
    other.close()


def test_a_head_in_a_finding_is_a_link_and_links_move_the_focus(page):
    page.locator(".head-cell").nth(1).click()
    page.locator(".findings a[data-head='cross.0.0']").first.click()
    assert page.inner_text("#head-name") == "Cross layer 0, head 0"
    assert page.evaluate("document.activeElement.className") == "head-view"
    page.locator("nav a[href='#method']").click()
    assert page.evaluate("document.activeElement.id") == "method"


def test_all_heads_are_shown_on_one_example_and_each_opens(page):
    page.get_by_role("button", name="All heads").click()
    example_map(page).wait_for()
    assert page.locator(".small-map").count() == 2
    page.locator(".small-map").nth(1).click()
    assert shown(page)[0] == "1"


def test_the_scripts_round_a_number_as_the_text_does(page):
    values = [0, 0.004, 0.005, 0.125, 0.145, 0.285, 0.375, 0.9949, 0.995, 1, 1.005, -0.001, -0.0004, -0.125, -0.0625]
    in_page = page.evaluate("values => values.map(value => [percent(value), signed(value)])", values)
    assert in_page == [[percent(value), signed(value)] for value in values]


@pytest.fixture(scope="module")
def transformer_report(tmp_path_factory):
    explanation = seqlens.explain(FOLDERS / "1-transformer", reversal_pairs(40), texts=["Donaudampfschiff"])
    return explanation.save(tmp_path_factory.mktemp("transformer")).as_uri()


def test_arrow_keys_reach_the_heads_of_every_site(offline, transformer_report):
    page = offline.new_page()
    page.goto(transformer_report)
    page.locator(".head-cell").first.click()
    reached = set()
    for _ in range(page.locator(".head-cell").count()):
        reached.add(page.inner_text("#head-name").split()[0])
        page.keyboard.press("ArrowRight")
    assert reached == {"Encoder", "Cross", "Decoder"}
    page.close()


def test_on_a_phone_an_opened_head_comes_into_view_and_no_table_is_cut(offline, transformer_report):
    page = offline.new_page()
    page.set_viewport_size({"width": 360, "height": 400})
    page.goto(transformer_report)
    page.locator(".head-cell").first.click()
    page.wait_for_function(
        "() => document.querySelector('#head-name').getBoundingClientRect().bottom < innerHeight / 2"
    )
    overflows = "tables => tables.filter(table => table.getBoundingClientRect().right > innerWidth).length"
    assert page.locator("table.list").evaluate_all(overflows) == 0
    page.close()


def test_an_interval_below_zero_is_drawn_left_of_the_mark(offline, transformer_report):
    page = offline.new_page()
    page.goto(transformer_report)
    sides = page.locator(".loss").evaluate_all(
        """cells => cells.map(cell => [
            cell.title.includes(": −"),
            parseFloat(cell.querySelector("i").style.left) < parseFloat(cell.querySelector("b").style.left),
        ])"""
    )
    assert any(is_left for _, is_left in sides) and all(is_left for starts_below, is_left in sides if starts_below)
    page.close()


def test_hostile_and_long_examples_are_shown_as_text_at_phone_width(page):
    page.set_viewport_size({"width": 360, "height": 740})
    for index, example in enumerate(TEXTS[:-1]):
        page.locator(".example-choice").nth(index).dispatch_event("click")
        assert len(columns(page)) == len(example.source) + 1
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        if example.source in HOSTILE[:-1]:
            assert page.locator(".example-text:visible dd").first.inner_text() == example.source


def test_it_works_inside_a_notebooks_frame(offline, explanation):
    page = offline.new_page()
    page.set_content(explanation._repr_html_())
    frame = page.frame_locator("iframe")
    frame.locator(".head-cell").nth(1).click()
    assert frame.locator("#head-label").inner_text() == "lexical"
    frame.locator("#example-map canvas").wait_for()
    page.close()


def test_a_person_goes_through_an_audit_and_downloads_the_decisions(offline, tmp_path):
    suspects = [
        Suspect(Example("b a", "ab", line=7), 0.9, Reason.SWAPPED, "b a"),
        Suspect(Example(HOSTILE[0], HOSTILE[1], line=3), 0.8, Reason.ODD_TOKEN, "=1+1", odd_unit=HOSTILE[1]),
        Suspect(Example("c", "d", line=5), 0.7, Reason.UNRELATED, "e"),
        Suspect(Example("f", "g", line=9), 0.1, Reason.UNRELATED, "h"),
    ]
    report = Audit(AuditData("pairs.tsv", "line", Columns(), 40, suspects, by_words=True), []).save(tmp_path)
    problems, page = [], offline.new_page()
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.goto(report.as_uri())
    for key in ["j", "2", "2", "3", "End"]:
        page.keyboard.press(key)
    page.keyboard.type(' "1"')
    page.reload()
    assert page.inner_text("#count") == "3 of 4 decided"
    page.click("#reasons [data-reason='unrelated target']")
    assert page.locator(".suspect:visible").count() == 2
    with page.expect_download() as download:
        page.click("#download")
    cleaned = seqlens.clean([suspect.example for suspect in suspects], download.value.path())
    pairs = [(example.source, example.target) for example in cleaned]
    assert pairs == [("ab", "b a"), (HOSTILE[0], "=1+1"), ("c", 'd "1"'), ("f", "g")]
    assert "\t'=1+1" in download.value.path().read_text(encoding="utf-8")
    assert problems == [] and page.evaluate("window.hacked") is None
    page.close()
