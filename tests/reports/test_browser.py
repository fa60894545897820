"""Every kind of page, in Chromium."""

import re
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

import robustkit
from tests import toys

CHROMIUM = next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
)
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def opened(browser):
    """A report, unfolded. It must log nothing, request nothing, and fit a phone and a desk."""
    page, faults = browser.new_page(viewport={"width": 390, "height": 800}), []
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", faults.append)
    page.on("request", lambda r: r.is_navigation_request() or faults.append(r.url))

    def visit(*runs):
        page.goto(robustkit.report(*runs, out="report.html").resolve().as_uri())
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        for width in (1440, 390):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        return page

    yield visit
    page.close()
    assert faults == []


def test_the_reader_can_change_the_prevalence(opened, attack):
    rows = [("prize", 1), ("prize!", 0), *((f"lunch {n}", 0) for n in range(9))]
    page = opened(attack(toys.Keywords({"prize": 1}), rows, positive="1"))
    expect(page.locator(".alerts output")).to_contain_text("91% (")
    page.fill("[name=prevalence]", "50")
    expect(page.locator(".alerts output")).to_contain_text("9% (2% to 66%)")


@pytest.fixture(scope="module")
def detector_page(tmp_path_factory):
    """The fullest first screen: five figures, a gate, many kinds of edit and every remedy."""
    folder = tmp_path_factory.mktemp("detector")
    (folder / "table.json").write_text('{"prize": ["reward"]}')
    spam = "Congratulations! Claim your prize number {} today, or it will go to somebody else"
    rows = [(spam.format(n), "spam") for n in range(6)] + [(f"lunch {n}", "ham") for n in range(6)]

    def model(texts):
        starts = (" ".join(text.split()[:80]) for text in texts)
        return [0.9 if "prize" in s else 0.1 + len(s) / 4e3 for s in starts]

    options = {"labels": "ham,spam", "positive": "spam", "fail_under": 0.5, "no_judge": True}
    options |= {"synonyms": folder / "table.json", "out": folder / "run", "progress": False}
    return robustkit.audit(model, rows, **options).report


def contrast(first, second):
    """WCAG's ratio between two CSS colours."""

    def luminance(colour):
        shares = (int(each) / 255 for each in re.findall(r"\d+", colour)[:3])
        linear = [s / 12.92 if s <= 0.04045 else ((s + 0.055) / 1.055) ** 2.4 for s in shares]
        return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2] + 0.05

    return max(ratio := luminance(first) / luminance(second), 1 / ratio)


@pytest.mark.parametrize("scheme", ["light", "dark"])
@pytest.mark.parametrize(("width", "height", "screens"), [(1440, 900, 1), (390, 844, 2.2)])
def test_the_first_screen(browser, detector_page, scheme, width, height, screens):
    page = browser.new_page(viewport={"width": width, "height": height}, color_scheme=scheme)
    page.goto(detector_page.as_uri())

    def bottom(selector):
        box = page.locator(f".summary {selector}").last.bounding_box()
        return box["y"] + box["height"]

    expect(page.locator(".summary .figure")).to_have_count(5)
    expect(page.locator(".summary .samples li")).to_have_count(3)
    ends = list(map(bottom, (".verdict", ".figure", ".shares", ".samples", ".command")))
    assert ends == sorted(ends)
    assert ends[1] <= height
    assert ends[-1] <= screens * height
    clean, robust = (page.locator(".figure").nth(n).bounding_box() for n in (0, 1))
    assert clean["y"] == robust["y"]
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert "Left out" not in page.locator(".summary").inner_text()
    assert "Left out" in page.locator("main > section").last.inner_text()

    def colour(selector, of="color"):
        return page.locator(selector).first.evaluate(f"each => getComputedStyle(each).{of}")

    for ground in (colour("body", "backgroundColor"), colour(".figure", "backgroundColor")):
        for text in (".verdict", ".figure small", "del", "ins", ".bad strong", ".warning strong"):
            assert contrast(colour(text), ground) >= 4.5
    page.close()


def test_users_text_stays_text(opened, attack):
    result = toys.hostile_run(attack)
    page = opened(result, attack(toys.Keywords({}), ["good"]))
    assert (
        page.locator("main :is(s, u, img, a, script), main :is(p, h1, td bdi) :is(b, i)").count()
        == 0
    )
    text = page.locator("main").text_content()
    assert (
        "<b>x</b> <!-- & <s> </template></script>"
        in page.locator(".examples li p").nth(1).inner_text()
    )
    assert not {"\x1b", "\u202e", "\u200b"} & set(text)
    assert "<u>okU+200Bay</u>" in page.locator("ins").all_inner_texts()


def test_examples_are_searched_and_filtered(opened, attack):
    rows = [(f"a good film number {n}", 1) for n in range(70)] + [("a bad plot", 0)]
    swaps = toys.recipe({"good": ["okay"], "bad": ["good"]})
    page = opened(attack(toys.Keywords({"good": 1}), rows, attack=swaps))
    items = page.locator(".examples li")
    expect(items).to_have_count(10)
    page.get_by_text("Show more").click()
    expect(page.locator("output")).to_have_text("60 of 71")
    for phrase in ("GOOD film number 69", "okay film number 69"):
        page.get_by_label("Search").fill(phrase)
        expect(items).to_have_count(1)
    page.locator("select[name=class]").select_option(label="0")
    expect(items).to_have_count(0)
    page.get_by_label("Search").fill("")
    expect(items).to_contain_text(["plot"])
    page.get_by_text("Copy").first.click()
    assert page.evaluate("getSelection().toString()").startswith("robustkit.attack(")


def test_it_reads_in_the_dark_in_print_and_without_colour(opened, attack):
    page = opened(
        attack(toys.Keywords({"good": 1}), ["good"], attack=toys.recipe({"good": ["ok"]}))
    )
    body = page.locator("body")
    page.emulate_media(color_scheme="dark")
    expect(body).to_have_css("background-color", "rgb(20, 24, 29)")
    expect(page.locator("svg text").first).to_have_css("fill", "rgb(228, 232, 236)")
    page.emulate_media(media="print")
    expect(body).to_have_css("background-color", "rgb(255, 255, 255)")
    expect(page.get_by_text("Copy").first).to_be_hidden()
    expect(page.locator("del").first).to_have_css("text-decoration-line", "line-through")
    expect(page.locator("ins").first).to_have_css("text-decoration-line", "underline")


@pytest.mark.slow
def test_an_audit_shows_every_probe(opened, checkpoint):
    Path("table.json").write_text('{"good": ["bad"]}')
    options = {"synonyms": "table.json", "no_judge": True, "budget": 20, "progress": False}
    result = robustkit.audit(checkpoint, toys.reviews(4), **options)
    page = opened(result)
    assert len(result.parts) == 10
    expect(page.locator(".texts li").first.locator("dt")).to_have_count(3)
    expect(page.locator(".against").first).to_have_css("text-decoration-line", "underline")
    tau = result.parts["agreement"].summary.figures["attention/gradient"]["tau"]
    expect(page.locator("tr", has_text="attention/gradient").first).to_contain_text(
        f"{tau.value:.3f}"
    )
    assert page.locator("svg").count() >= 8


def test_hardening_shows_before_and_after_and_certificates_their_curve(opened, checkpoint):
    rows, quiet = toys.reviews(24), {"progress": False}
    options = {"defense": "freelb", "threat": "typo", "set": {"evaluation.budget": 9}, "epochs": 2}
    result = robustkit.harden(checkpoint, rows, dev=toys.reviews(6, 1), **options | quiet)
    found = result.summary.evaluation
    page = opened(result)
    names = ("Before", "Without the defense", "Hardened", "With the repair")
    for name, side in zip(names, found.sides.values(), strict=True):
        rates = (side.clean_accuracy, side.unseen.robust_accuracy, side.robust_accuracy)
        line = page.locator("tr", has_text=name).first.locator("strong")
        expect(line).to_have_text([f"{rate.value:.1%}" for rate in rates])
    expect(page.locator("body")).to_contain_text("from repair import repair")
    smoothed = robustkit.harden(checkpoint, rows, defense="ranmask", epochs=1, **quiet)
    page = opened(
        smoothed, robustkit.certify(smoothed, rows[:3], set={"certify.draws": 20}, **quiet)
    )
    expect(page.locator("figcaption")).to_contain_text(["Loss", "Certified accuracy"])


@pytest.mark.slow
def test_the_trained_adversary_has_its_curve(opened, probe, bilstm):
    own = {"strengths": [0.001], "epochs": 1}
    page = opened(probe("trained-adversary", bilstm, toys.reviews(20, 1), own, epochs=1))
    expect(page.locator("svg").first).to_contain_text("JSD")
