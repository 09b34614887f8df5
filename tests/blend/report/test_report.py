import html
import re
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from measures import rmse
from typer.testing import CliRunner

from base_models import NO_TIME, Baseline, BiasedMF, Model
from blend import Blend, BlendError, generate_ratings
from blend.cli.commands import app
from blend.report import bands, contributions
from blend.report.gain import Gain
from blend.report.learned import principal_tastes, taste_map

NAME = "<b>$\\frac$ & 模型</b>"
TITLE = '<img src="x.png"> $^$ 千と千尋 ' + "long" * 30
RATINGS = generate_ratings(6000, 150, 80)


def trained(ratings=RATINGS, models=None, stacker="linear", **attributes):
    models = models or [BiasedMF(n_factors=4, name=NAME), Baseline(), Baseline(method="global_mean")]
    return Blend(models, stacker, cache=False).fit(ratings, **attributes)


def page_of(model, folder):
    model.report(folder / "page.html")
    page = (folder / "page.html").read_text(encoding="utf-8")
    assert not re.search(r"\b(nan|inf|None)\b", page)
    return page


@pytest.fixture(scope="module")
def model():
    items = pl.DataFrame({"item": range(1, 81), "title": [f"{TITLE} {n}" for n in range(80)]})
    return trained(item_features=items.with_columns(genre=pl.col("item") % 3))


@pytest.fixture(scope="module")
def gain(model):
    fitted = model.fitted
    return Gain.of(fitted.oof, fitted.validation, fitted.leaderboard, fitted.ensemble.scale.clip)


def test_the_verdict_agrees_with_the_leaderboard(model, gain):
    blend = model.leaderboard_.filter(role="stacker")["rmse"].item()
    single = model.leaderboard_.filter(role="model")["rmse"].min()
    assert gain.overall == pytest.approx((len(gain.rows), blend, single))
    assert gain.interval[0] < single - blend < gain.interval[1]


@pytest.mark.parametrize(
    ("shrink", "headline"), [(0.1, "Blending paid"), (-0.1, "did not pay"), (0, "no clear difference")]
)
def test_the_headline_follows_the_interval(model, gain, shrink, headline):
    fitted, targets = model.fitted, gain.rows.targets
    served = gain.single + shrink * (targets - gain.single)
    other = Blend()
    other._fitted = replace(fitted, validation=fitted.validation._replace(served=served))
    assert headline in other._repr_html_()


def test_a_gain_within_the_noise_is_not_claimed(gain):
    errors = gain.single - gain.rows.targets
    lucky = replace(gain, blend=gain.single - 0.5 * errors * (gain.rows.users == gain.rows.users[0]))
    assert lucky.overall.gain > 0
    assert lucky.verdict == "unclear"


def test_bands_hold_each_row_once_and_say_what_they_hold(gain):
    rows = gain.rows
    by_count = bands.by_count(rows, "user_count")
    for banded in by_count, bands.by_date(rows), bands.by_status(rows):
        assert (sum(banded.values()) == 1).all()
    for label, own in by_count.items():
        counts, ends = np.expm1(rows.feature("user_count")[own]).round(), re.findall(r"\d+", label)
        assert int(ends[0]) <= counts.min() <= counts.max() <= int(ends[-1])
    dated = np.arange(len(rows)) % 2 == 0
    half_dated = replace(rows, times=np.where(dated, rows.times, NO_TIME))
    assert (sum(bands.by_date(half_dated).values()) == dated).all()


def test_contributions_find_planted_models(model):
    oof = model.oof_
    first, second = np.random.default_rng(0).normal(size=(2, len(oof)))
    predictions = np.column_stack([first, second, second])
    planted = replace(
        oof, model_names=["own", "twin", "copy"], predictions=predictions, targets=first + second
    )
    losses = contributions.losses_if_dropped(planted)
    assert losses == pytest.approx({"own": rmse(first), "twin": 0, "copy": 0}, abs=0.01)
    errors = predictions - planted.targets[:, None]
    np.testing.assert_allclose(contributions.error_correlations(planted), np.corrcoef(errors.T))

    thinnest, *_ = bands.by_count(oof, "support").values()
    thin, *_, thick = contributions.weights_by_support(
        replace(planted, targets=np.where(thinnest, first, second))
    ).values()
    assert (thin["own"], thick["own"]) == pytest.approx((1, 0), abs=0.02)


def test_the_map_shows_taste_and_not_biases():
    rng = np.random.default_rng(0)
    users, items = rng.normal(size=(2, 500, 2))
    items *= [2, 1]
    biases, ones = 10 * rng.normal(size=(500, 1)), np.ones((500, 1))

    class Planted(Model):
        def factors(self):
            return np.hstack([biases, users, ones]), np.hstack([ones, items, biases])

    points = principal_tastes(Planted(), np.arange(500), np.arange(500))
    assert points.shape == (500, 2)
    assert (np.abs(np.diag(np.corrcoef(points.T, items.T), 2)) > 0.98).all()


@pytest.mark.parametrize(
    ("ratings", "settings", "present", "absent"),
    [
        (RATINGS, {"stacker": None}, "Nothing was held out", "Leaderboard"),
        (RATINGS, {"models": [Baseline()]}, "Stacking one model", "map of taste"),
        (RATINGS.drop("timestamp"), {}, "at random", "By date"),
        (generate_ratings(20, 5, 6), {}, "Too few held-out ratings", "95% interval"),
    ],
    ids=["no stacker", "one model", "no dates", "tiny"],
)
@pytest.mark.filterwarnings("error")
def test_every_kind_of_blend_has_a_page(tmp_path, ratings, settings, present, absent):
    page = page_of(trained(ratings, **settings), tmp_path)
    assert present in page
    assert absent not in page


def test_after_an_update_new_items_go_by_their_ids(model, tmp_path):
    updated = Blend()
    updated._fitted = model.fitted
    updated.update(RATINGS.with_columns(pl.col("item") + 1000))
    assert "Updates have folded in 6,000" in page_of(updated, tmp_path)
    titles = taste_map(updated.fitted).landmarks.values()
    assert all(re.fullmatch(r"Item 10\d\d", title) or title.startswith(TITLE) for title in titles)
    assert any(title.startswith("Item") for title in titles)


def test_the_summary_keeps_its_styles_to_itself(model):
    summary = model._repr_html_()
    assert html.escape(NAME) in summary
    styles = re.sub(r"/\*.*?\*/|@media[^{]*\{", "", re.search(r"<style>(.*)</style>", summary, re.S)[1])
    selectors = ",".join(re.findall(r"([^{}]+)\{", styles)).split(",")
    assert all(selector.split()[0] == ".rating-blend" for selector in selectors)


def test_the_summary_needs_no_matplotlib():
    code = "import sys, blend.report; sys.exit('matplotlib' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_command_writes_a_page_and_nothing_else(model, tmp_path):
    import matplotlib

    model.save(tmp_path / "artifact")
    settings = matplotlib.rcParams.copy()
    command = ["report", str(tmp_path / "artifact"), "-o"]
    assert isinstance(CliRunner().invoke(app, [*command, str(tmp_path / "page.pdf")]).exception, BlendError)
    assert CliRunner().invoke(app, [*command, str(tmp_path / "page.html")]).exit_code == 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["artifact", "page.html"]
    assert dict.__eq__(matplotlib.rcParams, settings)  # Reading them by key would choose a backend.


def test_a_browser_shows_the_page_without_a_request(model, tmp_path):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("Chromium is not on PATH.")
    from playwright.sync_api import sync_playwright

    page_of(model, tmp_path)
    address = (tmp_path / "page.html").as_uri()
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    quiet += ["--disable-gpu", "--disable-quic", "--no-first-run"]
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=chromium, args=quiet) as browser,
    ):
        # The page's own policy is switched off, so that it cannot hide a request.
        page, requests = browser.new_page(bypass_csp=True), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address)
        assert page.locator("svg").count() == 6
        assert page.locator("script, img").count() == 0
        assert NAME in page.inner_text("table")
        assert TITLE in page.inner_text(".landmarks")
        for summary in page.locator("summary").all():
            summary.click()
        for width in 1200, 375:
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert requests == [address]
