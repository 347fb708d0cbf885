"""The live page in Chromium, against the real server."""

import shutil
from contextlib import contextmanager

import pytest
from helpers import examples_of
from live.views import view_of
from report.copier import HOSTILE

pytest.importorskip("fastapi")
pytest.importorskip("uvicorn")
playwright = pytest.importorskip("playwright.sync_api")

from serving.servers import on_thread, until  # noqa: E402

from seqlens.inference.controls import Controls  # noqa: E402

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
PHONE = {"width": 360, "height": 740}
PATIENCE = 60_000  # milliseconds

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="no chromium on PATH")
expect = playwright.expect
expect.set_options(timeout=PATIENCE)


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=CHROMIUM)
        yield browser
        browser.close()


@contextmanager
def opened(browser, url, **options):
    """Whatever a test does, the page must ask only its own server, report no error and run none of the data."""
    page = browser.new_page(**options)
    page.set_default_timeout(PATIENCE)
    problems = []
    requests = set()
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on("request", lambda request: requests.add(request.url))
    page.goto(url)
    yield settled(page)
    assert page.evaluate("window.hacked") is None
    # The browser itself logs each refusal, which the tests of errors provoke.
    assert [problem for problem in problems if not problem.startswith("Failed to load resource")] == []
    assert requests <= {url, f"{url}view"}
    page.close()


@contextmanager
def served(browser, model, server_options=None, **options):
    with (
        on_thread(model, **(server_options or {})) as server,
        opened(browser, f"http://127.0.0.1:{server.port}/", **options) as page,
    ):
        yield page


@pytest.fixture
def page(browser, trained):
    with served(browser, trained) as page:
        yield page


def settled(page):
    page.locator("body:not(.is-busy)").wait_for()
    return page


def enter(page, *texts):
    for index, text in enumerate(texts):
        page.locator("textarea").nth(index).fill(text)
    return output(page)


def output(page):
    return settled(page).locator("#output").text_content()


def focused(page):
    return page.evaluate("document.activeElement.getAttribute('aria-label') ?? document.activeElement.textContent")


def tab_to(page, selector):
    for _ in range(30):
        page.keyboard.press("Tab")
        if page.evaluate("selector => document.activeElement.matches(selector)", selector):
            return
    pytest.fail(f"Tab never reaches {selector}")


def overflow(page):
    return page.evaluate("document.documentElement.scrollWidth - innerWidth")


def test_it_starts_with_an_example_and_follows_the_typing(page, trained):
    first = page.get_by_label("Input", exact=True).last.input_value()
    assert output(page) == trained.predict([first])[0]
    page.get_by_role("button", name="Another example").click()
    assert page.locator("#source").input_value() != first

    enter(page, "")
    expect(page.locator("#details")).to_be_hidden()
    page.locator("#source").press_sequentially("abcde")
    (answer,) = trained.search(["abcde"], nbest=5)
    assert output(page) == answer.text
    assert page.locator("#candidate-list .text").all_text_contents() == [each.text for each in answer.candidates]
    assert page.locator("#token-list bdi").all_text_contents() == list(answer.text)
    assert page.locator("#map text").all_text_contents()[:5] == list("abcde")
    assert page.locator(".node.fate-output bdi").all_text_contents() == [*answer.text, "⟨end⟩"]
    expect(page.get_by_role("status")).to_contain_text(f"Output: {answer.text}. Confidence")


def test_the_table_has_the_strongest_weights_of_the_chosen_head(page, trained):
    enter(page, "abcde")
    head = trained.trace("abcde")["cross.0.0"]
    page.get_by_role("button", name="Show cross layer 0, head 0").click()
    page.get_by_role("button", name="Table").click()
    strongest = [head.key_tokens[key] for key in head.weights.argmax(1)]
    expect(page.locator("#map td:nth-child(2) bdi")).to_have_text(strongest)


def test_the_tree_has_pruned_branches_that_do_not_overlap_and_none_when_greedy(page):
    enter(page, "abcde")
    places = page.locator(".node").evaluate_all("nodes => nodes.map(({ style }) => style.left + style.top)")
    assert len(set(places)) == len(places) and page.locator(".node.is-cut").count() > 0
    page.get_by_label("Beam", exact=False).first.select_option("1")
    assert settled(page).locator(".node").count() == page.locator(".node.fate-output").count()


def test_knock_outs_add_up_and_can_be_undone(browser, stored):
    model = stored("transformer")
    with served(browser, model) as page:
        whole = enter(page, "the cat")
        page.get_by_role("button", name="Knock out cross layer 0, head 0").click()
        page.get_by_role("button", name="Encoder").click()
        page.get_by_role("button", name="Knock out encoder layer 0, head 1").click()
        assert output(page) == model.predict(["the cat"], intervene="remove cross.0.0,encoder.0.1")[0]
        expect(page.locator("#change")).to_contain_text("Without cross.0.0, encoder.0.1")
        page.get_by_role("button", name="Undo").click()
        expect(page.locator("#change")).to_contain_text("Without cross.0.0, the")
        page.get_by_role("button", name="Restore all heads").click()
        assert output(page) == whole
        expect(page.locator("#change")).to_be_hidden()


def test_the_keyboard_alone_is_enough(page, trained):
    tab_to(page, "#source")
    page.keyboard.press("Control+a")
    page.keyboard.type("abcd\n")
    whole = output(page)
    assert whole == trained.predict(["abcd"])[0]

    tab_to(page, "#head-grid button")
    for _ in range(2):
        page.keyboard.press("ArrowDown")
    assert focused(page) == "Knock out cross layer 0, head 0"
    page.keyboard.press("Enter")
    assert output(page) == trained.predict(["abcd"], intervene="remove cross.0.0")[0]
    assert focused(page) == "Knock out cross layer 0, head 0"
    page.keyboard.press("Tab")
    assert focused(page) == "Undo"
    page.keyboard.press("Space")
    assert output(page) == whole and focused(page) == "Knock out cross layer 0, head 0"

    tab_to(page, ".node")
    page.keyboard.press("ArrowRight")
    assert page.locator("#tree-readout b").text_content() == whole[:2]
    page.keyboard.press("End")
    assert focused(page).endswith("It is the output.")


def hold_requests(page):
    """Return a list that gets each request for a view, which waits until the test lets it go on."""
    held = []
    page.route("**/view", lambda route: held.append(route))
    return held


def await_requests(page, held, count):
    until(lambda: page.wait_for_timeout(10) or len(held) == count)


def test_a_late_answer_never_replaces_a_newer_one(page, trained):
    held = hold_requests(page)
    for text in ("ab", "abc", "abcd"):
        page.locator("#source").fill(text)
    await_requests(page, held, 1)
    held[0].continue_()
    await_requests(page, held, 2)
    held[1].continue_()
    assert output(page) == trained.predict(["abcd"])[0]
    assert [route.request.post_data_json["input"] for route in held] == ["ab", "abcd"]

    page.locator("#source").fill("ba")
    await_requests(page, held, 3)
    page.locator("#source").fill("")
    held[2].continue_()
    assert output(page) == "" and page.locator("#details").is_hidden()


def test_errors_come_in_words_and_leave_no_old_answer(page, trained):
    assert enter(page, "a" * 200_000) == ""
    expect(page.get_by_role("alert")).to_contain_text(" ")
    assert page.locator("#details").is_hidden() and "status" not in page.get_by_role("alert").text_content()

    page.route("**/view", lambda route: route.abort(), times=1)
    enter(page, "abc")
    expect(page.get_by_role("alert")).to_contain_text("The server does not answer")
    page.get_by_role("button", name="Try again").click()
    assert output(page) == trained.predict(["abc"])[0] and page.locator("#error").is_hidden()


def test_hostile_and_long_text_stays_text_on_a_phone(browser, copier):
    with served(browser, copier, viewport=PHONE, has_touch=True) as page:
        enter(page, "abc", "")
        expect(page.locator("#waiting")).to_have_text("Fill in “Features” too.")
        for text in [*HOSTILE[:-1], "abc " * 40]:
            view = view_of(copier, (text, "N;PL"))
            assert enter(page, text, "N;PL") == view["text"]
            assert page.locator("#warnings li").all_text_contents() == view["warnings"]
            assert overflow(page) == 0 and page.locator("main img, main script").count() == 0
        assert enter(page, "abc", "N;PL") == "abcz"
        copied = [token["label"] for token in view_of(copier, ("abc", "N;PL"))["tokens"] if token["copied"] > 0.5]
        assert page.locator("#token-list li.copied bdi").all_text_contents() == copied != []
        page.locator(".knock").first.tap()
        expect(page.locator("#change")).to_contain_text("Without cross.0.0")
        assert overflow(page) == 0


def test_an_output_from_a_lexicon_is_told_from_the_models_own(browser, trained):
    controls = Controls.of(trained, lexicon=[("abc", HOSTILE[1])])
    with served(browser, trained, {"controls": controls}) as page:
        assert enter(page, "abc") == HOSTILE[1]
        assert page.locator("#notes b").text_content() == trained.predict(["abc"])[0]


@pytest.mark.parametrize(
    ("preset", "parts"),
    [
        ("phrase-based", {"attention-card", "tokens", "candidates"}),
        ("entailment", {"candidates"}),
        ("language-model", {"tokens", "candidates", "search"}),
    ],
)
def test_a_model_shows_the_parts_that_it_has(browser, stored, preset, parts):
    model = stored(preset)
    texts = [part for part in examples_of(model)[0].input if part is not None]
    with served(browser, model) as page:
        assert enter(page, *texts) == model.predict([tuple(texts)])[0]
        assert {part.get_attribute("id") for part in page.locator("#details section:visible").all()} == parts


def test_a_saved_page_knocks_heads_out_without_a_server(browser, trained, tmp_path):
    file = trained.show("abcd").save(tmp_path / "page.html")
    with opened(browser, file.as_uri(), offline=True) as page:
        assert output(page) == trained.predict(["abcd"])[0] and page.locator("textarea").count() == 0
        page.locator(".knock").first.click()
        assert output(page) == trained.predict(["abcd"], intervene="remove cross.0.0")[0]
        expect(page.locator("#heads-note")).to_contain_text("seqlens serve")


def test_every_head_of_a_wide_layer_is_in_sight(browser, trained, tmp_path):
    file = trained.show("abcd").save(tmp_path / "page.html")
    widen = """(count) => {
        const [first] = shown.attention.heads;
        const heads = range(count).map((head) => ({ ...first, id: `cross.0.${head}`, head }));
        realWeights = ((real) => (map) => real(map, first))(realWeights);
        shown.attention.heads = heads;
        return drawAttention();
    }"""
    for viewport in ({"width": 1200, "height": 800}, PHONE):
        with opened(browser, file.as_uri(), offline=True, viewport=viewport) as page:
            for count in (12, 25):
                page.evaluate(widen, count)
                assert page.locator("#head-grid .small-map").count() == count
                assert page.locator("#head-grid").evaluate("grid => grid.scrollWidth - grid.clientWidth") == 0
                assert overflow(page) == 0


def test_a_notebook_shows_hostile_text_in_its_frame(browser, trained, tmp_path):
    file = tmp_path / "notebook.html"
    file.write_text("<meta charset='utf-8'>" + trained.show((HOSTILE[0], HOSTILE[1]))._repr_html_(), encoding="utf-8")
    with opened(browser, file.as_uri(), offline=True) as page:
        frame = page.frame_locator("iframe")
        expect(frame.locator("#source")).to_have_text(HOSTILE[0])
        expect(frame.locator("#output")).to_have_text(HOSTILE[1])
        expect(frame.locator(".small-map").first).to_be_visible()
        assert page.frames[1].evaluate("window.hacked") is None
