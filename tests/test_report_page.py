"""The HTML report, used in headless Chromium."""

import itertools
import os
import shlex
import shutil
from dataclasses import replace

import pytest
from archives import add_case, write_archive
from selenium import webdriver
from selenium.webdriver import Keys
from selenium.webdriver.support.ui import Select, WebDriverWait

from opzip.report.changes import compare_runs
from opzip.report.html import write_html
from opzip.run.results import Result, Run, rerun_command
from opzip.tolerance.compare import Mismatch

QUIET = "disable-gpu disable-quic no-first-run disable-background-networking disable-component-update disable-sync"


class Page:
    def __init__(self, driver, folder):
        self.driver, self.paths = driver, (folder / f"{number}.html" for number in itertools.count())

    def show(self, run, comparison=None, fragment=""):
        write_html(path := next(self.paths), run, comparison)
        self.open(path, fragment)
        return path

    def open(self, path, fragment=""):
        self.driver.get(path.as_uri() + fragment)
        WebDriverWait(self.driver, 30, 0.05).until(lambda _: self.texts("#panel h2"))

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(found => found.textContent.trim())"
        return self.driver.execute_script(script, selector)

    def cell(self, name):
        return self.find(f"[aria-label^='{name}:']")

    def choose(self, **filters):
        for name, value in filters.items():
            Select(self.find(f"[name={name}]")).select_by_value(value)

    def press(self, *keys):
        webdriver.ActionChains(self.driver, duration=0).send_keys(*keys).perform()
        return self.driver.switch_to.active_element


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    chromium, chromedriver = shutil.which("chromium"), shutil.which("chromedriver")
    if not chromium or not chromedriver:
        pytest.skip("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in ["headless", "window-size=1440,900", *QUIET.split(), *(["no-sandbox"] if as_root else [])]:
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    # With the driver's path given, Selenium neither downloads anything nor reports usage.
    with webdriver.Chrome(options, webdriver.ChromeService(chromedriver)) as driver:
        yield Page(driver, tmp_path_factory.mktemp("pages"))


@pytest.fixture
def page(browser):
    yield browser
    assert browser.driver.get_log("browser") == []  # no script error, and no request for another file


def example():
    results = []
    grid = ("good", "bad"), ("ADD", "CONV_2D"), ("float32", "int8"), ("'SAME'", "'VALID'"), "12"
    for runtime, operator, dtype, padding, stride in itertools.product(*grid):
        name, parameters = operator.lower(), {"dtype": dtype, "padding": padding, "stride": stride}
        label = f"{name}/{name}_dtype={dtype},padding={padding},stride={stride}"
        result = Result(label, runtime, "pass", name, parameters, (operator,), dtype, "out/a.zip")
        if (runtime, operator, padding, stride) == ("bad", "CONV_2D", "'SAME'", "2"):
            mismatch = Mismatch("off", (0, 3), "1.5", "-7.25", 0.001234, 2, 1200)
            result = replace(result, status="wrong", message="off", mismatch=mismatch, output="y")
        if (runtime, operator, dtype) == ("bad", "ADD", "int8"):
            result = replace(result, status="unsupported", message="No kernel here", log="line 1\nline 2")
        results.append(result)
    return Run(results, {"good": "1.0", "bad": "2.0"})


def test_from_the_matrix_down_to_the_numbers(page):
    run = example()
    page.show(run)
    assert page.texts("#totals") == ["16 cases on 2 runtimes."]
    assert page.texts(".card li") == ["16 pass", "10 pass", "2 wrong", "4 unsupported"]
    assert page.texts("tbody tr > *") == ["CONV_2D", "✓ 8", "2 fail of 8", "ADD", "✓ 8", "4 pass of 8"]
    assert page.texts(".pattern b") == ["fails only when padding=SAME and stride=2"]
    page.find(".toggle").click()
    assert page.texts(".type > *") == ["float32", "✓ 4", "1 fails of 4", "int8", "✓ 4", "1 fails of 4"]
    page.cell("CONV_2D int8 on bad").click()
    assert page.texts("summary .badge") == ["wrong", "pass", "pass", "pass"]
    assert page.texts(".pattern small") == ["2 cases of the set. Passing: none with these values, 6 with others."]
    assert page.texts(".numbers code") == ["[0, 3]", "1.5", "-7.25", "0.00123", "2 of 1,200"]
    assert page.texts(".other") == ["good pass"]
    [failure] = [result for result in run.results if (result.status, result.dtype) == ("wrong", "int8")]
    assert page.texts(".command pre") == [rerun_command(run, failure)]
    page.find(".command button").click()
    assert page.texts(".command button") == ["Copied"]


def test_search_and_filters(page):
    page.show(example())
    search = page.find("[name=search]")
    search.send_keys("conv padding=same")
    assert page.texts("tbody tr > *") == ["CONV_2D", "✓ 4", "2 fail of 4"]
    search.send_keys(Keys.CONTROL, "a", Keys.NULL, "no KERNEL")
    assert page.texts("tbody tr > *") == ["ADD", "\N{EN DASH}", "unsupported"]
    search.send_keys("zz")
    assert "No case matches" in page.find("#matrix").text
    search.send_keys(Keys.CONTROL, "a", Keys.NULL, Keys.BACKSPACE)
    page.choose(order="name")
    assert page.texts(".toggle") == ["ADD", "CONV_2D"]
    page.choose(verdict="failing", type="int8", runtime="bad")
    page.cell("CONV_2D on bad").click()
    for _ in range(2):  # the address keeps the view
        assert page.texts("tbody tr:first-child > *") == ["CONV_2D", "1 fails of 4"]
        assert page.texts("summary") == ["wrong dtype=int8,padding='SAME',stride=2"]
        page.driver.refresh()
    page.choose(verdict="", set="add")
    assert page.texts(".toggle") == ["ADD"]


def test_the_keyboard_is_enough(page):
    page.show(example())
    assert page.press("/").get_attribute("name") == "search"
    assert page.press(*[Keys.TAB] * 6).text == "CONV_2D"
    cell = page.press(Keys.ENTER, Keys.DOWN, Keys.DOWN, Keys.DOWN, Keys.RIGHT, Keys.RIGHT, Keys.RIGHT)
    assert cell.accessible_name == "ADD on bad: 4 pass, 4 unsupported"
    assert page.press(Keys.ENTER, Keys.TAB, Keys.TAB).tag_name == "summary"
    assert page.texts("dd pre") == ["No kernel here", "line 1\nline 2"]
    assert page.press(Keys.ESCAPE) == cell
    assert page.texts("#panel h2") == ["Failing sets"]


def test_known_failures_and_unexpected_passes(page):
    run = example()
    listed = [replace(item, known="bug 7") if "'SAME',stride=2" in item.label else item for item in run.results]
    page.show(replace(run, results=listed), fragment="#operator=CONV_2D&on=bad")
    assert page.cell("CONV_2D on bad").text == "2 known of 8"
    assert "bug 7" in page.texts("dd")
    page.choose(verdict="unexpected")
    assert page.texts("summary") == []
    page.cell("CONV_2D on good").click()
    assert page.texts(".verdicts small") == ["unexpected"] * 2


def test_comparison(page):
    new = example()
    gone = replace(new.results[0], label="add/add_gone=1")
    old = [replace(item, status="crash" if "VALID',stride=1" in item.label else "pass") for item in new.results[1:]]
    page.show(new, compare_runs(replace(new, results=[*old, gone]), new))
    sections = ["newly failing 2", "lost support 3", "fixed 7", "other verdict 1", "added 1", "removed 1"]
    assert page.texts(".change h3") == sections
    assert page.texts("#totals") == ["16 cases on 2 runtimes."]
    page.find(".change summary").click()
    WebDriverWait(page.driver, 10, 0.05).until(lambda _: "-7.25" in page.texts(".numbers code"))
    page.choose(runtime="good")
    assert page.texts(".change h3") == ["fixed 4", "added 1", "removed 1"]
    assert page.texts(".change summary")[-1] == "goodpass→removed add_gone=1"


def test_users_text_stays_text(page):
    text = """</script><!--<script><u onclick="a">{{ 1 }} &amp; 'é'</u>"""
    failing = Result(text, text, "error", text, {text: text}, (text,), text, text, text, text, text, known=text)
    passing = replace(failing, label="other", status="pass", parameters={text: "1"}, known=None)
    run = Run([failing, passing], {text: text}, text, text)
    page.show(run, compare_runs(replace(run, results=[passing], runtimes={text: "0"}), run))
    assert text in page.texts("#panel p")[0]
    page.find(".cell").click()
    assert page.texts(".toggle") + page.texts("dd") == [text] * 6
    assert page.texts(".pattern b") == [f"fails only when {text}={text}"]
    assert page.texts(".card h2") == [f"{text} {text}"]
    assert not page.texts("u")


def test_results_with_only_the_required_fields(page):
    page.show(Run([Result("add/add_n=1", "r", "crash"), Result("add/add_n=2", "r", "pass")], {"r": "", "idle": ""}))
    assert page.texts("tbody tr > *") == ["add", "1 fails of 2", "\N{EN DASH}"]
    page.show(Run([], {}))
    assert page.texts("#totals") == ["0 cases on 0 runtimes."]


def test_light_and_dark(page):
    page.show(example())
    for scheme, is_light in (("dark", False), ("light", True)):
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        page.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
        red = page.find("body").value_of_css_property("background-color").removeprefix("rgba(").split(",")[0]
        assert (int(red) > 128) == is_light


def test_a_large_run_is_a_small_file_and_is_drawn_in_parts(page):
    runtimes, results = dict.fromkeys("abcdef", ""), []
    for number in range(30_000):
        name, parameters = f"op{number % 150}", {"n": str(number)}
        label = f"{name}/{name}_dtype=tf.float32,input_shape=[1,{number},4,3],padding='SAME'"
        for runtime in runtimes:
            verdict = {"status": "error", "message": f"fault {number}"} if runtime == "f" else {"status": "pass"}
            results.append(Result(label, runtime, set_name=name, parameters=parameters, operators=(name,), **verdict))
    assert page.show(Run(results, runtimes)).stat().st_size < 2_000_000
    assert page.texts("#totals") == ["30,000 cases on 6 runtimes."]
    page.cell("op7 on f").click()
    assert len(page.texts("summary")) == 25
    page.find("section .more").click()
    assert len(page.texts("summary")) == 75
    assert len(page.texts("body *")) < 10_000


def test_the_command_on_the_page_reruns_the_case(page, opzip, tmp_path):
    case = add_case(seed=1)
    case.invocations[0].outputs[0][1, 2] += 8
    write_archive(tmp_path / "my cases.zip", [add_case(), case])
    opzip("run", "my cases.zip", "--jobs=1", "--html=r.html", cwd=tmp_path, status=1)
    page.open(tmp_path / "r.html")
    page.find(".link").click()
    index, expected, actual, *_ = page.texts(".numbers code")
    assert (index, float(expected) - float(actual)) == ("[1, 2]", 8)
    rerun = opzip(*shlex.split(page.texts(".command pre")[0])[1:], cwd=tmp_path, status=1)
    assert "0 pass, 1 wrong" in rerun.stdout
